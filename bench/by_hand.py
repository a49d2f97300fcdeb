"""The Numba loops that a user would write in place of a workload, under the same names. They are not peers."""

import math

import numba
import numpy as np
from numba import prange

scalar = numba.njit(fastmath=True, error_model="numpy", cache=True)
parallel = numba.njit(fastmath=True, error_model="numpy", cache=True, parallel=True)


@scalar
def _cdf(d):
    k = 1.0 / (1.0 + 0.2316419 * abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * poly
    return 1.0 - tail if d > 0.0 else tail


@parallel
def black_scholes(spot, strike, years):
    price = np.empty_like(spot)
    for i in prange(len(spot)):
        spread = 0.3 * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + 0.065 * years[i]) / spread
        price[i] = spot[i] * _cdf(d1) - strike[i] * math.exp(-0.02 * years[i]) * _cdf(d1 - spread)
    return price


@parallel
def heat_stencil(u):
    new = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for i in prange(new.shape[0]):
        for j in range(new.shape[1]):
            mid = u[i + 1, j + 1]
            new[i, j] = mid + 0.1 * (u[i + 2, j + 1] + u[i, j + 1] + u[i + 1, j + 2] + u[i + 1, j] - 4.0 * mid)
    return new


@parallel
def nbody(pos, mass):
    pull = np.empty_like(pos)
    for i in prange(len(pos)):
        x = y = z = 0.0
        for j in range(len(pos)):
            dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + 0.01
            weight = mass[j] / (r2 * math.sqrt(r2))
            x, y, z = x + weight * dx, y + weight * dy, z + weight * dz
        pull[i, 0], pull[i, 1], pull[i, 2] = x, y, z
    return pull


@parallel
def nearest_centre(points, centres):
    nearest = np.zeros(len(points), np.int64)
    for i in prange(len(points)):
        least = np.float32(3e38)
        for j in range(len(centres)):
            distance = np.float32(0)
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[j, k]) ** 2
            if distance < least:
                least, nearest[i] = distance, j
    return nearest


@scalar
def _lorenz_rate(s):
    rate = np.empty_like(s)
    for i in range(len(s)):
        rate[i] = (s[i + 1 - len(s)] - s[i - 2]) * s[i - 1] - s[i] + 8.0
    return rate


@scalar
def lorenz_rk4(x):
    k1 = _lorenz_rate(x)
    k2 = _lorenz_rate(x + 0.005 * k1)
    k3 = _lorenz_rate(x + 0.005 * k2)
    k4 = _lorenz_rate(x + 0.01 * k3)
    return x + (0.01 / 6.0) * (k1 + 2.0 * k2 + 2.0 * k3 + k4)


@parallel
def fir_decimate(signal, taps):
    filtered = np.empty((len(signal) - len(taps)) // 2 + 1, np.float32)
    for i in prange(len(filtered)):
        window, total = signal[2 * i :], np.float32(0)
        for k in range(len(taps)):
            total += taps[k] * window[k]
        filtered[i] = total
    return filtered


@parallel
def rgb_to_yuv(image):
    yuv = np.empty_like(image)
    for i in prange(image.shape[0]):
        for j in range(image.shape[1]):
            r, g, b = np.int32(image[i, j, 0]), np.int32(image[i, j, 1]), np.int32(image[i, j, 2])
            yuv[i, j, 0] = min((77 * r + 150 * g + 29 * b + 128) >> 8, 255)
            yuv[i, j, 1] = min(((128 * b - 43 * r - 85 * g + 128) >> 8) + 128, 255)
            yuv[i, j, 2] = min(((128 * r - 107 * g - 21 * b + 128) >> 8) + 128, 255)
    return yuv


@parallel
def game_of_life(alive):
    (height, width), cells = alive.shape, alive.view(np.uint8)
    after, population = np.empty_like(alive), 0
    for i in prange(height):
        row = np.int64(i)  # `prange` counts in unsigned integers
        above, level, below = cells[row - 1], cells[row], cells[row + 1 - height]
        for j in range(width):
            neighbours = -np.int64(level[j])
            for k in (j - 1, j, j + 1 - width):
                neighbours += np.int64(above[k] + level[k] + below[k])
            lives = (neighbours == 3) | (alive[i, j] & (neighbours == 2))
            after[i, j] = lives
            population += lives
    return after, population


@parallel
def great_circle(track):
    length, bearing = np.empty(len(track) - 1), np.empty(len(track) - 1)
    for i in prange(len(length)):
        here, there = math.radians(track[i, 0]), math.radians(track[i + 1, 0])
        east = math.radians(track[i + 1, 1] - track[i, 1])
        haversine = math.sin((there - here) / 2) ** 2 + math.cos(here) * math.cos(there) * math.sin(east / 2) ** 2
        north = math.cos(here) * math.sin(there) - math.sin(here) * math.cos(there) * math.cos(east)
        length[i] = 12742.0 * math.asin(math.sqrt(haversine))
        bearing[i] = math.atan2(math.sin(east) * math.cos(there), north)
    return length, bearing


@parallel
def lennard_jones(position, neighbours):
    force, energy = np.empty_like(position), 0.0
    for i in prange(len(position)):
        x = y = z = 0.0
        for k in range(neighbours.shape[1]):
            other = position[neighbours[i, k]]
            dx, dy, dz = position[i, 0] - other[0], position[i, 1] - other[1], position[i, 2] - other[2]
            r2 = dx * dx + dy * dy + dz * dz + 0.5
            inverse6 = 1.0 / (r2 * r2 * r2)
            push = 24.0 * inverse6 * (2.0 * inverse6 - 1.0) / r2
            x, y, z = x + push * dx, y + push * dy, z + push * dz
            energy += 2.0 * inverse6 * (inverse6 - 1.0)
        force[i, 0], force[i, 1], force[i, 2] = x, y, z
    return force, energy


@parallel
def asian_option(shocks):
    (paths, days), payoff, knocked_out = shocks.shape, 0.0, 0
    for i in prange(paths):
        growth = total = highest = 0.0
        for day in range(days):
            growth += 0.0001 + 0.0126 * shocks[i, day]
            price = 100.0 * math.exp(growth)
            total, highest = total + price, max(highest, price)
        knocked_out += highest > 130.0
        payoff += 0.0 if highest > 130.0 else max(total / days - 100.0, 0.0)
    return 0.95 * payoff / paths, knocked_out
