"""Fit the polynomials of the vector math library, and write them with its constants to `coefficients.py`.

Run `python tools/fit_polynomials.py`. The output depends on nothing but this file.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

Real = Any
OUTPUT = Path(__file__).resolve().parents[1] / "nbgraph/backends/cpu/math/coefficients.py"
PRECISION = {4: 24, 8: 53}
GRID_POINTS = 800
mp.dps = 60


@dataclass(frozen=True)
class Fit:
    """A polynomial P that minimises the largest `weight * |P - ideal|`.

    The weight turns an error in P into the relative error of `formula`, or into its ULP where `in_ulp` is set.
    """

    name: str
    formula: str
    ideal: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    interval: tuple[float, float]
    terms: int
    in_ulp: bool = False


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def horner(coefficients: Sequence[Real], x: Real) -> Real:
    total = mp.zero
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    """Where the `count` largest errors of alternating sign lie."""

    def size(index: int) -> Real:
        return abs(errors[index])

    runs = itertools.groupby(range(len(errors)), key=lambda index: errors[index] > 0)
    peaks = [max(run, key=size) for _, run in runs]
    while len(peaks) > count:
        least = peaks.index(min(peaks, key=size))
        if len(peaks) == count + 1 or least in (0, len(peaks) - 1):
            peaks.remove(min(peaks[0], peaks[-1], key=size))
        else:  # an inner peak leaves with a neighbour, so that the signs still alternate
            peaks[least - 1 : least + 2] = [max(peaks[least - 1], peaks[least + 1], key=size)]
    return peaks


def remez(grid: Sequence[Real], ideal: Sequence[Real], weights: Sequence[Real], terms: int) -> list[Real]:
    """The minimax polynomial on a grid, by exchanging all reference points at once."""
    reference = [round((len(grid) - 1) * (index + 0.25) / (terms + 0.75)) for index in range(terms + 1)]
    for _ in range(50):
        rows = [
            [grid[point] ** power for power in range(terms)] + [(-1) ** index / weights[point]]
            for index, point in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([ideal[point] for point in reference]))
        errors = [w * (horner(coefficients, x) - y) for x, y, w in zip(grid, ideal, weights, strict=True)]
        if max(map(abs, errors)) < 1.01 * abs(level):
            return list(coefficients)
        reference = alternating_peaks(errors, terms + 1)
    raise ArithmeticError("the exchange does not converge")


def solve(fit: Fit, bits: int) -> tuple[list[float], float]:
    """Coefficients of `bits` bits, lowest first, and the error that they reach in exact arithmetic.

    The leading ones are rounded one at a time, and the rest fitted again to make up for it.
    """
    low, high = map(mp.mpf, fit.interval)
    grid = [low + (high - low) * mp.sinpi((index + 0.5) / (2 * GRID_POINTS)) ** 2 for index in range(GRID_POINTS)]
    ideal, weights = [fit.ideal(x) for x in grid], [abs(fit.weight(x)) for x in grid]
    chosen: list[Real] = []
    while len(chosen) < fit.terms:
        rest = [(y - horner(chosen, x)) / x ** len(chosen) for x, y in zip(grid, ideal, strict=True)]
        scaled = [w * abs(x) ** len(chosen) for x, w in zip(grid, weights, strict=True)]
        found = remez(grid, rest, scaled, fit.terms - len(chosen))
        chosen += [rounded(value, bits) for value in (found[:1] if len(chosen) < 4 else found)]
    error = max(w * abs(horner(chosen, x) - y) for x, y, w in zip(grid, ideal, weights, strict=True))
    return [float(value) for value in chosen], float(error)


def exponential_fits(size: int) -> Iterator[Fit]:
    single, half = size == 4, 0.3467  # ln(2)/2, and room for a quotient that was rounded the other way

    def per_ulp(r: Real) -> Real:
        return r * 2 ** (PRECISION[size] - (r > 0))

    yield Fit(
        "EXP", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, per_ulp, (-half, half), 5 if single else 10, True
    )
    yield Fit(
        "EXP2", "2^r = 1 + r P(r)", lambda r: (2**r - 1) / r, per_ulp, (-0.5, 0.5), 5 if single else 10, in_ulp=True
    )
    yield Fit(
        "EXPM1",
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-half, half),
        5 if single else 11,
    )
    yield even_fit("TANH", "r / tanh(r)", lambda r: r / mp.tanh(r), half / 2, 2 if single else 5)
    yield even_fit("SINH", "sinh(r) / r", lambda r: mp.sinh(r) / r, half, 3 if single else 5)
    yield even_fit("COSH", "cosh(r)", mp.cosh, half, 3 if single else 5)


def even_fit(name: str, spelling: str, function: Callable[[Real], Real], radius: float, terms: int) -> Fit:
    """An even function that is 1 at 0."""
    return Fit(
        name,
        f"{spelling} = 1 + z P(z), z = r^2",
        lambda z: (function(mp.sqrt(z)) - 1) / z,
        lambda z: z / function(mp.sqrt(z)),
        (0, radius**2),
        terms,
    )


def logarithm_fit(name: str, terms: int) -> Fit:
    return Fit(
        name,
        "log((1 + s) / (1 - s)) = 2 s + s z P(z), z = s^2",
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z / 2,
        (0, 0.02944),
        terms,
    )


def power_fits(size: int) -> Iterator[Fit]:
    yield logarithm_fit("LOG", 3 if size == 4 else 7)
    yield Fit(
        "CBRT",
        "cbrt(1 + f) = P(f)",
        lambda f: mp.cbrt(1 + f),
        lambda f: 1 / mp.cbrt(1 + f),
        (-0.293, 0.4143),
        3 if size == 4 else 7,
    )
    if size == 8:
        yield logarithm_fit("POW_SINGLE_LOG", 4)
        yield Fit("POW_SINGLE_EXP2", "2^r = 1 + r P(r)", lambda r: (2**r - 1) / r, lambda r: r / 2**r, (-0.5, 0.5), 6)
        yield Fit(
            "POW_DOUBLE_LOG",
            "log((1 + s) / (1 - s)) = 2 s + s z (2/3 + z P(z)), z = s^2",
            lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z**2 / 2,
            (0, 0.02944),
            8,
        )


def circular_fits(size: int) -> Iterator[Fit]:
    single = size == 4
    quarter = 0.805 if single else 0.786  # pi/4, and room for the error in the quotient of a large argument
    yield even_fit("SIN", "sin(r) / r", lambda r: mp.sin(r) / r, quarter, 3 if single else 6)
    yield even_fit("COS", "cos(r)", mp.cos, quarter, 4 if single else 7)
    yield even_fit("TAN", "r / tan(r)", lambda r: r / mp.tan(r), quarter, 4 if single else 9)
    yield even_fit("ASIN", "asin(r) / r", lambda r: mp.asin(r) / r, 0.5, 5 if single else 12)
    yield even_fit("ATAN", "atan(r) / r", lambda r: mp.atan(r) / r, 1, 8 if single else 20)


def error_function_fits(size: int) -> Iterator[Fit]:
    single = size == 4
    yield Fit(
        "ERF",
        "erf(x) = -expm1(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        (0, 4 if single else 6),
        8 if single else 23,
    )

    def scaled_complement(t: Real) -> Real:
        x = 3 * (0.5 + t) / (0.5 - t)
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)

    yield Fit(
        "ERFC",
        "(1 + 2 x) exp(x^2) erfc(x) = 1 + (t + 1/2) P(t), t = x / (x + 3) - 1/2",
        lambda t: (scaled_complement(t) - 1) / (t + 0.5),
        lambda t: (t + 0.5) / scaled_complement(t),
        (-0.5, 0.273 if single else 0.402),
        10 if single else 22,
    )


def split(value: Real, *widths: int) -> list[float]:
    """Floats of these numbers of bits, whose sum approaches `value`."""
    parts = []
    for bits in widths:
        parts.append(float(rounded(value, bits)))
        value -= parts[-1]
    return parts


def constants() -> Iterator[tuple[str, dict[int, list[str]]]]:
    """The comment and name of each constant that is kept in several floats, with its lines for each size."""
    sums = [
        ("ln(2). The first part times any exponent is exact.", "LN2", mp.ln2, (15, 24), (41, 53)),
        ("log10(2), likewise.", "LOG10_2", mp.log10(2), (15, 24), (41, 53)),
        ("pi/2.", "HALF_PI", mp.pi / 2, (24, 24, 24), (53, 53, 53)),
    ]
    for comment, name, value, single, double in sums:
        yield f"# {comment}\n{name}", {4: entry(4, split(+value, *single)), 8: entry(8, split(+value, *double))}


def rows(items: Sequence[str], indent: int) -> list[str]:
    return [" " * indent + ", ".join(items[start : start + 4]) + "," for start in range(0, len(items), 4)]


def entry(size: int, values: Sequence[float]) -> list[str]:
    items = [repr(value) for value in values]
    return [f"    {size}: ({', '.join(items)}),"] if len(items) <= 4 else [f"    {size}: (", *rows(items, 8), "    ),"]


def polynomials() -> Iterator[tuple[str, dict[int, list[str]]]]:
    """The comment and name of each polynomial, with its lines for each size."""
    tables: dict[str, dict[int, list[str]]] = {}
    for size, family in itertools.product((8, 4), (exponential_fits, power_fits, circular_fits, error_function_fits)):
        for fit in family(size):
            values, error = solve(fit, PRECISION[size])
            reached = f"error {error:.2f} ULP" if fit.in_ulp else f"relative error {error:.2e}"
            note = f"On [{fit.interval[0]:.5g}, {fit.interval[1]:.5g}], {reached}."
            print(f"{fit.name:16} float{8 * size}  {fit.terms:2} terms  {note}")
            tables.setdefault(f"# {fit.formula}\n{fit.name}", {})[size] = [f"    # {note}", *entry(size, values)]
    yield from tables.items()


def two_over_pi(words: int = 20) -> list[str]:
    with mp.workprec(64 * words + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 64 * (words - 1))))
    items = [f"0x{bits >> 64 * index & 2**64 - 1:016X}" for index in reversed(range(words))]
    return ["# 2/pi in words of 64 bits. The first word is the integer part.", "TWO_OVER_PI = (", *rows(items, 4), ")"]


def main() -> None:
    lines = [
        '"""Written by tools/fit_polynomials.py: change that script, not this file.',
        "",
        "Each table is keyed by the size of the float in bytes. Coefficients start at the lowest power. The errors are",
        "those of the rounded coefficients in exact arithmetic.",
        '"""',
        "",
        "Table = dict[int, tuple[float, ...]]",
        "",
        "# fmt: off",
    ]
    for heading, entries in itertools.chain(polynomials(), constants()):
        lines += [f"{heading}: Table = {{", *(line for size in sorted(entries) for line in entries[size]), "}", ""]
    OUTPUT.write_text("\n".join([*lines, *two_over_pi(), "# fmt: on", ""]))


if __name__ == "__main__":
    main()
