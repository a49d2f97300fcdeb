"""Expressions that exercise the composite rules, the operands that they name, and how one is held against NumPy."""

import re

import numpy as np

from tests.compare import assert_traces, axis_order, leaves, noise, traced

TABLE, KNOTS = noise(4, seed=1), np.array([-1.0, -0.25, 0.0, 0.5, 2.0])

OPERANDS = {
    "x": noise(3, 4),
    "y": noise(3, 4, seed=2),
    "t": noise(2, 3, 4, dtype="float32"),
    "v": noise(4, dtype="float32", seed=3),
    "w": abs(noise(4, seed=4)) + 0.5,
    "r": np.sort(noise(9, seed=5)),  # rising
    "m": noise(4, 4, seed=6) + 4 * np.eye(4),
    "p": noise(2, 4, 4, dtype="float32", seed=7) + 6 * np.eye(4, dtype="float32"),
    "h": np.array([[1, np.nan, -0.0, 3], [np.nan] * 4, [np.inf, 2, np.nan, -np.inf], [5, -1, 0.5, 0.5]]),  # holes
    "i": noise(3, 4, dtype="int8"),
    "j": noise(3, 4, dtype="int64", seed=8),
    "u": noise(4, dtype="uint8"),
    "b": noise(4, dtype="bool"),
    "c": noise(3, 4, dtype="bool", seed=9),
    "z": np.array(2.5),
    "s": np.float32(1.5),
    "e": np.ones((0, 3)),
    "dt": 0.25,
    "n": 2,
}


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


EXACT = cases("""
    divmod(h, w); np.divmod(i, u); np.modf(h); np.modf(-w.round()); np.modf(j); np.modf(s); np.frexp(h); np.frexp(v)
    np.frexp(x * 1e-310); np.ldexp(x, j); np.ldexp(v, n); np.ldexp(h, -1074); np.ldexp(2.0, i); np.ldexp(v, j * 10**12)
    np.nextafter(h, 0); np.spacing(h); np.spacing(v); np.spacing(s); np.gcd(i, j); np.lcm(i, 6); np.bitwise_count(i)
    np.bitwise_count(b); np.bitwise_count(j); np.gcd.outer(u, u); np.divmod.outer(u, u); np.ldexp.outer(w, u)
    np.add(i, 0.5, dtype=int, casting="unsafe"); np.add(x, v, casting="safe"); np.add(x, x, order="F")
    np.add(x, y, order="A"); np.negative(x, order="C"); np.add(x, 1, subok=False); np.add(i, i, out=x.copy())
    np.add(x, y, out=j.copy(), casting="unsafe"); np.negative(x, out=y.copy(), where=b); np.modf(x, y.copy(), None)
    np.add(TABLE, 1, out=x.copy()); np.add(1, 2, out=x.copy(), where=c); np.multiply.outer(u, u, out=m.copy())
    np.sum(TABLE[:2], out=z.copy()); np.concatenate([TABLE[:2], TABLE[2:]], out=w.copy()); np.cumsum(i, 0, out=j.copy())
    np.clip(TABLE, 0, 1, out=w.copy()); np.sum(i, 0, out=w.copy()); np.add.reduce(i, 0, out=w.copy())
    np.max(x, 0, v.copy()); np.matmul(i, u, dtype=int); np.vecdot(i, u); np.vecdot(j, i, axis=0, keepdims=True)
    np.subtract.reduce(x); np.subtract.reduce(x, 1, keepdims=True); np.subtract.reduce(i, 1, initial=3)
    np.divide.reduce(i); np.subtract.reduce(z); np.subtract.reduce(e, initial=1); np.floor_divide.reduce(j, 1)
    np.bitwise_or.reduce(i, None); np.bitwise_and.reduce(u[:0]); np.bitwise_xor.reduce(j, (0, 1), where=c)
    np.logical_xor.reduce(x, 1); np.gcd.reduce(j[:1]); np.lcm.reduce(j, 1); np.equal.reduce(c); np.fmax.reduce(h, 1)
    np.fmin.reduce(h, None); np.fmax.reduce(i); np.power.reduce(u[:2]); np.maximum.reduce(x, initial=dt, where=c)
    np.add.accumulate(x); np.add.accumulate(i, 1); np.maximum.accumulate(h, -1); np.subtract.accumulate(t, 1)
    np.logical_or.accumulate(i); np.multiply.accumulate(i, dtype="i1"); np.fmin.accumulate(h); np.add.accumulate(e)
    np.sum(i, where=c); i.sum(1, initial=n); np.sum(j, 0, initial=2.5); np.prod(i, 1, where=b, initial=2)
    x.max(1, initial=0); e.max(0, initial=1); np.min(i, where=i > 99, initial=7); np.amax(x, initial=s); np.amin(h, 0)
    np.any(c, where=b); np.all(c, 0, where=~c); np.sum(TABLE > 0, where=b); i.sum(where=[True, False, True, True])
    np.cumsum(x); x.cumsum(1); b.cumsum(); np.cumsum(z); np.cumsum(s, 0); np.cumprod(i, 0); v.cumprod(dtype="f8")
    np.cumulative_sum(v); np.cumulative_sum(x, axis=1, include_initial=True); np.cumulative_sum(e, axis=0)
    np.cumulative_prod(i, axis=0, include_initial=True); np.cumulative_sum(u[:0], include_initial=True); np.nanmax(h, 1)
    np.nanmin(h); np.nanmin(i, 0); np.nanmax(h, 0, keepdims=True, initial=4); np.nanargmax(h, 0); np.nanargmin(h)
    np.nanargmin(i, 1); np.nansum(h, 1); np.nansum(i); np.nanprod(h, 0); np.nancumsum(h, 1); np.nancumprod(h)
    np.nansum(h, 0, where=b, initial=1); np.ptp(x, 1, keepdims=True); np.count_nonzero(h, 1); np.diff(x, prepend=0)
    np.diff(i, 2, 0, append=j[:1]); np.diff(v, prepend=dt, append=[1]); np.diff(x, 0); np.diff(TABLE, append=s)
    np.ediff1d(x); np.ediff1d(i, to_begin=np.int8(1), to_end=i[0]); np.ediff1d(w, 0.5, [1, 2]); np.gradient(x)
    np.gradient(v, dt); np.gradient(i, 2, 0.5); np.gradient(t, axis=(2, 1), edge_order=2); np.gradient(r, r * r)
    np.gradient(x, w.cumsum(), axis=1, edge_order=2); np.gradient(x, [0, 1, 4], s); np.gradient(h); np.gradient(v[:2])
    np.gradient(TABLE, w); np.gradient(h, [0, 2, 4, 6], axis=0); np.unwrap(9 * x); np.unwrap(j, axis=0, period=8)
    np.unwrap(j, period=5); np.unwrap(9 * v, 4); np.polyval(w, x); np.polyval([1, 2], i); np.polyval(TABLE, v)
    np.polyval(v, dt); np.polyval(x, w); np.polyval(v, 2.0); np.polyval([1.5, 2], v); np.vander(w)
    np.vander(u, 3, True); np.vander(v, 0); np.convolve(j[0], u); np.convolve(u[:2], j[1], "same")
    np.convolve(j.ravel(), u, "valid"); np.convolve(b, b); np.convolve(j[0], 2); np.correlate(j.ravel(), u)
    np.correlate(u, j.ravel(), "full"); np.correlate(u, j.ravel(), "same"); np.correlate(j.ravel(), u, "same")
    np.convolve([1, 2, 3], [np.inf, 1] * abs(w[:2].round() + 1)); np.select([c, x > 0], [x, i], -1); np.select([b], [1])
    np.select([b, ~b], [v, dt]); np.select([TABLE > 0], [v], 0.5); np.select([z > 0], [z]); np.nan_to_num(h)
    np.nan_to_num(h.astype("f4"), nan=dt, posinf=9, neginf=-9); np.nan_to_num(i); np.nan_to_num(z)
    np.nan_to_num(h.copy(), False); np.isclose(x, x + 1e-6); np.isclose(h, h.T, equal_nan=True); np.isclose(h, h)
    np.isclose(i, 1, atol=n); np.isclose(v, 0.5, 1); np.isclose(u, u[::-1], 0, 3); np.isclose(z, s)
    np.isclose(TABLE, w); np.allclose(x, x); np.allclose(h, h); np.array_equal(h, h); np.array_equal(h, h, True)
    np.array_equal(x, v); np.array_equiv(x, x[0]); np.array_equiv(x, r); np.fix(9 * x); np.isposinf(h); np.isneginf(h)
    np.isposinf(i); np.real(x); np.imag(x); x.imag; s.imag; np.isreal(x); np.iscomplex(x); np.iscomplex(z)
    np.real_if_close(x); np.iscomplexobj(x); np.isrealobj(x); np.can_cast(x, "f4"); np.common_type(v, i) is np.float64
    np.shares_memory(x[0], x[1]); np.shares_memory(x[0], x[:, 0]); np.may_share_memory(x[:, 0], x[:, 1])
    np.shares_memory(x, x + 1); np.fliplr(x); np.flipud(v); np.rot90(x); np.rot90(t, 2); np.rot90(t, -1, (2, 0))
    np.rot90(x, 4); np.rollaxis(t, 2); np.rollaxis(t, 0, 3); np.linalg.matrix_transpose(t); np.atleast_1d(s, x, 2.0)
    np.atleast_2d(v, z); np.atleast_3d(z, v, x, t); np.ravel(t.T, "K"); t[::-1].swapaxes(0, 1).flatten("K")
    np.broadcast_to(v, (2, 4)).T.ravel("K"); np.reshape(x, -1, copy=True); x[None].reshape(3, 4, copy=False)
    np.dstack([x, i]); np.dstack([v, TABLE]); np.vstack([v, x], dtype=int, casting="unsafe"); np.append(x, v)
    np.append(x, y, 0); np.append(TABLE, s); np.append(v, 1.0); np.append(v, [s, dt]); np.block([[x, i], [y, x]])
    np.block([v, 1, s]); np.block([[m], [TABLE]]); np.block(x); np.block([[[v]], [[w]]]); np.array_split(r, 4)
    np.array_split(x, 5, 1); np.array_split(r, [2, n + 3]); np.hsplit(x, 2); np.hsplit(v, [1]); np.vsplit(x, 3)
    np.dsplit(t, [1, 3]); np.unstack(x); np.unstack(v); np.unstack(t, axis=-1); np.delete(x, 1); np.delete(x, -1, 0)
    np.delete(x, [0, 2], 1); np.delete(r, slice(1, None, 3)); np.delete(t, [True, False, True], 1); np.delete(r, [])
    np.delete(np.tile(r, 4), range(0, 36, 3)); np.insert(r, 2, 7); np.insert(x, 1, [1, 2, 3], 1)
    np.insert(x, [1], v, 0); np.insert(i, [0, 4, 4], x[:, :3], 1); np.insert(r, n, v); np.insert(x, slice(2), 0)
    np.insert(TABLE, -1, s); np.tile(x, 2); np.tile(v, (2, 1, n)); np.tile(x, 1); np.tile(s, 3); np.tile(x, 0)
    np.tile(e, (2, 2)); np.repeat(x, 2); np.repeat(v, KNOTS[1:] > 0); x.repeat(n, 0); np.repeat(x, [1, 0, 3], 0)
    np.repeat(s, 3); np.repeat(r, range(9)); e.repeat(2, 1); np.repeat(np.tile(r, 3), [2, 0, 1] * 9)
    np.resize(x, (2, 7)); np.resize(v, 3); np.resize(e, 2); np.meshgrid(v, r); np.meshgrid(v, TABLE, u, indexing="ij")
    np.meshgrid(x, s, sparse=True); np.meshgrid(v); [a + 0 for a in np.meshgrid(v, r, copy=False)]
    [a + 0 for a in np.broadcast_arrays(x, v, 1, s)]; np.pad(x, 1)
    np.pad(i, ((0, 2), (1, 0)), constant_values=((1, 2), (3, 4))); np.pad(v, n, constant_values=dt)
    np.pad(x, (1, 2), constant_values=v[:2]); np.pad(e, 1); np.pad(x, 0); np.pad(b, 1); np.pad(t, (2, 1), "edge")
    np.pad(x, 2, "reflect"); np.pad(x, (7, 23), "reflect"); np.pad(x[:1], 2, "reflect"); np.pad(v, 9, "symmetric")
    np.pad(x, ((1, 0), (5, 50)), "wrap"); np.pad(x, 1, "maximum"); np.pad(i, 2, "minimum", stat_length=2)
    np.pad(j, 1, "mean"); np.pad(r, 2, "median", stat_length=(3, 4)); np.pad(z, 1); np.pad(v, 1, "empty")[1:-1]
    np.triu(x); np.tril(t, -1); np.triu(v, 1); np.tril(c); np.triu(h, n); np.triu(e); np.diag(v); np.diag(u, 2)
    np.diag(h[2], -1); np.diag(x); np.diag(x, -1); np.diagflat(i[:2, :2], 1); np.diagonal(t, 1, 2, 0); x.diagonal(9)
    np.linalg.diagonal(t, offset=1); np.trace(i); j.trace(-1); np.trace(c); np.linalg.trace(j, dtype="f4"); np.diag(e)
    sliding_window_view(r, 3); sliding_window_view(x, (2, 2)); sliding_window_view(t, (2, 3), (2, 2))
    sliding_window_view(x[::-1, ::2], 2, 0); np.lib.stride_tricks.sliding_window_view(r, 9).max(1); np.dot(j, j.T[None])
    np.vdot(i, j); np.inner(i, u); np.inner(u, u); np.inner(j, 2); np.outer(TABLE, u); np.linalg.outer(u, v)
    np.linalg.matmul(i, u); np.linalg.vecdot(j, j); np.kron(i, j); np.kron(v, x); np.kron(z, x); np.tensordot(i, j)
    np.tensordot(i, j, 0); np.tensordot(j, i, (0, 0)); np.linalg.tensordot(j, u, axes=1); np.cross(x[:, :3], y[:, 1:])
    np.cross(x, y, axis=0); np.cross(i.T, [1, 2, 3], axisc=0); np.cross(v[:3], v[1:]); np.linalg.cross(x.T, y.T)
    np.linalg.matrix_power(j[:, :3], 5); np.linalg.matrix_power(p, 0); np.linalg.matrix_power(m, 1)
    np.linalg.multi_dot([j, j.T, j, u]); np.linalg.multi_dot([u, j.T, j, u]); np.einsum("ij->ji", x)
    np.einsum("ii->i", m); np.einsum("...ii->...i", p); np.einsum("ba", x); np.einsum("", z); np.einsum("ij->", i)
    np.einsum("ii", j[:, 1:]); np.einsum("ij,kj", i, j); np.einsum("i,j->ij", v * 0, w); np.einsum("ij,ij->i", c, c)
    np.einsum("ij,j,ij->j", j, u, i); np.einsum("ij,kj->ik", j[:, :1], j); np.einsum(j, [0, 1], i, [2, 1], [2, 0])
    np.einsum(j, [..., 1], u, [1]); np.einsum("ij,->ij", x, 2.0); np.einsum("ij,kj->ik", i, i, dtype=int, order="F")
    np.einsum("ij,jk", e.T, e); np.einsum("j,ij", TABLE > 0, j); np.searchsorted(r, x)
    np.searchsorted(KNOTS, h, "right"); np.searchsorted(np.sort(h, None), h); r.searchsorted(dt)
    np.searchsorted(np.sort(h, None), h, "right"); np.searchsorted(r[:0], v); np.searchsorted(r[:1], r, "right")
    np.searchsorted(u, i, sorter=u.argsort()); np.searchsorted([1, 2, 3], s); np.digitize(x, r); np.digitize(h, KNOTS)
    np.digitize(h, KNOTS[::-1], True); np.digitize(z, r); np.isin(i, j); np.isin(h, [3, np.nan], invert=True)
    np.isin(s, v); np.isin(j, np.arange(-400, 400, 3)); np.isin(h, np.tile(h[:, :2], 20)); np.isin(x, e); np.sort(h)
    np.sort(i, 0); np.unique(i); np.unique(h, True, True, True); np.unique(c, True, True, True, 1); np.unique(e)
    np.unique(c, axis=0); np.unique(h, equal_nan=False); np.unique(z, return_inverse=True); np.unique_all(h)
    np.unique_counts(c); np.unique_inverse(i); np.union1d(i, u); np.intersect1d(i, j); np.setdiff1d(h, [3, 5])
    np.piecewise(x, [x < 0, x > 1], [lambda a: -a, 2, lambda a: a * a]); np.piecewise(u, b, [dt]); np.union1d(u, 3)
    np.piecewise(v, [b], [lambda a: a - a.max()]); np.piecewise(z, [z > 0], [np.negative])
    np.apply_along_axis(np.diff, 1, t); np.apply_along_axis(np.max, 0, i); np.apply_along_axis(np.sum, 0, u)
    np.apply_along_axis(np.outer, -2, j, u); m[np.triu_indices_from(m, 1)]; x[np.tril_indices_from(x)]
    m[np.diag_indices_from(m)]; np.histogram_bin_edges(x, 3); np.sort(x, None); np.argsort(i, stable=True); x.argsort(0)
    np.argsort(z); np.sort(e); np.partition(r[::-1], 3); np.argpartition(x, (0, n)); x.argpartition(1, 0)
    np.lexsort((i[0], b)); np.lexsort(c); np.median(x); np.median(h, 0); np.median(i, 1, keepdims=True)
    np.median(t, (0, 2)); np.median(t, 1); np.median(s); np.nanmedian(h, 1); np.nanmedian(h); np.nanquantile(e, 0.5, 0)
    np.pad(r, 2, "mean", stat_length=0); np.pad(r, 2, "maximum", stat_length=2.7); np.insert(u, 1, 2.7)
    np.quantile(x.ravel()[1:], TENTHS, method="lower"); np.nanquantile(x.ravel()[1:], TENTHS, method="higher")
    np.sum(i, keepdims=np._NoValue); np.max(x, 1, None, np._NoValue, np._NoValue); np.argmax(x, keepdims=np._NoValue)
    np.histogram2d(x[0], y[0]); np.histogram2d(v, u, (2, 3)); np.histogram2d(v, v[::-1], n); np.histogram2d(b, b, 2)
    np.histogram2d(r, -r, KNOTS); np.histogram2d(TABLE, w, (r, 3)); np.histogram2d(i[0], j[0], [[-9, 0, 9, 9], [-5, 5]])
    np.histogram2d(h[0], h[2], 2, [(-1, 1), (0, 2)]); np.histogram2d(v, v, 3, [None, (-1, dt)], weights=u)
    np.histogram2d(e[:, 0], e[:, 1], 2); np.histogram2d(v[:1], w[:1], 2); np.histogram2d(v, w, ([1], 2))
    np.median(e, 0); np.quantile(j, 1); np.percentile(j, [0, 30], method="lower")
    np.quantile(h, 0.4, 1, method="higher"); np.nanquantile(h, [0.2, 0.9], 0, method="nearest")
    np.quantile(r, np.arange(19) / 18, method="inverted_cdf"); np.quantile(x, np.arange(25) / 24, method=CLOSEST)
    x.conj(); x.conjugate(); x.view(); x.view("f8"); x.flags.c_contiguous; x.T.flags["F_CONTIGUOUS"]; z.item()
    i.item(5); v.item(-1); c.item(1, 2); x.item((0, 1)) * v; changed(x, "fill", dt); changed(i, "fill", s)
    changed(x, "sort"); changed(h, "sort", 0); changed(r[::-1], "partition", 2)
    changed(j[:, 1:], "__imatmul__", j[:, :3])
""")
ROUNDED = cases("""
    np.logaddexp2(x, h[0]); np.float_power(abs(i), v); np.float_power(2, u); np.float_power.reduce(w)
    np.hypot.reduce(x); np.logaddexp.reduce(x, 1); np.logaddexp.accumulate(v); np.logaddexp2.reduce(t, None)
    np.hypot.reduce(-w[:1]); np.sum(v, out=z.copy()); np.mean(x, 0, where=c); np.mean(i, where=b, keepdims=True)
    np.mean(v, out=z.copy()); np.var(x, 1, where=b); np.std(x, 0, mean=x.mean(0, keepdims=True))
    np.var(t, (0, 2), correction=1); np.var(z); np.nanmean(h, 0); np.nanmean(i); np.nanmean(h, 1, where=b)
    np.nanvar(h, 1); np.nanstd(h, 0, ddof=1); np.nanvar(j); np.nanstd(t, 2, "f8", keepdims=True); np.average(x)
    np.average(x, 1, w); np.average(i, weights=abs(j), returned=True); np.average(t, (2, 1), abs(x.T), keepdims=True)
    np.average(v, returned=True); np.average(x, 1, w, True); np.average(TABLE, weights=w); np.average(v, weights=u)
    np.cov(x); np.cov(x, y, False); np.cov(v); np.cov(v, w); np.cov(i, bias=True); np.cov(x, fweights=u, aweights=w)
    np.cov(x, aweights=w, ddof=0); np.cov(t[0], dtype="f4"); np.corrcoef(x); np.corrcoef(x, rowvar=False)
    np.corrcoef(v, TABLE); np.corrcoef(w); np.trapezoid(x); np.trapezoid(x, w); np.trapezoid(t, dx=dt, axis=1)
    np.trapezoid(x, y, axis=0); np.trapezoid(TABLE, w); np.sinc(h); np.sinc(v); np.sinc(i * 0); np.angle(x, True)
    np.convolve(r, v); np.correlate(r, TABLE, "same"); np.trace(p, 0, 1, 2)
    np.pad(x, (2, 3), "linear_ramp", end_values=(1, -2)); np.pad(v, 3, "linear_ramp"); np.pad(t, 1, "mean")
    np.dot(t, p); np.inner(t, x); np.vecdot(t, x); np.tensordot(t, t, ((0, 2), (0, 2))); np.tensordot(t, x)
    np.linalg.matrix_power(p, 3); np.linalg.matrix_power(m, -2); np.linalg.multi_dot([x, m]); np.dot(TABLE, m)
    np.einsum("bij,bjk->bik", t, p); np.einsum("...j,jk", t, m); np.einsum("ij,jk,kl,l", x, m, m, w, optimize=True)
    np.einsum("bij,bkl->jbl", t, p); np.einsum("aij,bjk->kaib", t, p); np.einsum("i...,i...->...", t, p[:, 0])
    np.einsum("bii,ij->bj", p, m); np.einsum("ij,ij", x, y); np.einsum("i,ij,j", w, m, w)
    np.einsum("ij->j", x, out=w * 1); np.interp(x, r, r * r); np.interp(h, KNOTS, r[:5], -9, dt); np.interp(dt, r, r)
    np.interp(r, r, r * r); np.interp(h, r[:1], v[:1]); np.interp(KNOTS, r[2:6], h[2]); np.interp(i, [0, 1], [3, 5])
    np.interp(x, w, v, period=1); np.interp(TABLE, KNOTS, r[4:]); np.quantile(x, 0.3); np.quantile(t, [0.1, 1], 1)
    np.percentile(v, 40); np.percentile(t, [[10], [75]], (0, 2), keepdims=True); np.quantile(h, 0.5, 1)
    np.quantile(x, dt, 0); np.quantile(v, dt); np.percentile(j, w, 1); np.nanquantile(h[:, 1:3], 0.3, 0)
    np.histogram2d(v, w, (3, [0, 1, 4]), density=True); np.histogram2d(x.ravel(), y.ravel(), 2, None, True, x.ravel())
    np.nanpercentile(h[:, 1:3], [20, 50], 1); np.quantile(z, 0.5)
    [np.quantile(r, np.arange(19) / 18, method=method) for method in BLENDING]; np.quantile(TABLE, s / 2)
    np.linalg.solve(m, w); np.linalg.solve(p, x.T); np.linalg.solve(p, v); np.linalg.solve(np.eye(4) * 2, u)
    np.linalg.inv(p); np.linalg.slogdet(np.stack([p, 2 * p, p.mT]).swapaxes(0, 1)); np.linalg.inv(j[:, 1:])
    np.linalg.det(m); np.linalg.lstsq(x.T * [1, 0, 1], m); np.polyfit(w, v, 2); np.polyfit(u, x.T, 1, w=w)
    np.linalg.det(p); np.linalg.slogdet(m); np.linalg.qr(x); np.linalg.qr(t.mT, "complete"); np.linalg.qr(x.T, "r")
    np.linalg.cholesky(m @ m.T); np.linalg.eigh(p); np.linalg.svd(x); np.linalg.cholesky(p @ p.mT, upper=True)
    np.linalg.eigvalsh(m, "U"); np.linalg.svd(t, False); np.linalg.svdvals(x)
    np.linalg.svd(m, compute_uv=False, hermitian=True); np.linalg.svd(m, hermitian=True); np.linalg.pinv(t)
    np.linalg.pinv(x, rtol=0.5); np.linalg.lstsq(x.T, w); np.linalg.lstsq(x, y, 1e-9); np.linalg.matrix_rank(x.T @ x)
    np.linalg.matrix_rank(p, 6.0); np.linalg.cond(m); np.linalg.cond(p, -2); np.linalg.norm(t); np.linalg.norm(i, 0, 1)
    [np.linalg.norm(x, order) for order in (1, -1, 2, -2, np.inf, -np.inf, "nuc", "fro")]; np.linalg.norm(z)
    [np.linalg.norm(t, order, 1, True) for order in (1, 2, 3, 0.5, -1, np.inf, -np.inf)]
    np.linalg.norm(t, 1, (2, 0), True); np.linalg.matrix_norm(p, ord=2, keepdims=True); np.linalg.vector_norm(t)
    np.linalg.vector_norm(t, axis=(0, 2), ord=1)
""")
if hasattr(np, "matvec"):
    ROUNDED += cases("np.matvec(t, v); np.matvec(p, t[:, 0]); np.vecmat(x, m); np.vecmat(w, p)")

ALL = EXACT + ROUNDED

BLENDING = "midpoint averaged_inverted_cdf interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"


def changed(array, method, *arguments):
    copy = array.copy("K")
    getattr(copy, method)(*arguments)
    return copy


NAMES = {"np": np, "TABLE": TABLE, "KNOTS": KNOTS, "BLENDING": BLENDING.split(), "CLOSEST": "closest_observation"}
NAMES |= {"TENTHS": np.arange(11, dtype="float32") / 10}
NAMES |= {"changed": changed, "sliding_window_view": np.lib.stride_tricks.sliding_window_view}


def function_of(expression):
    """A function of the operands that the expression names, and those."""
    words = set(re.findall(r"(?<![.\w])\w+", re.sub(r'"[^"]*"', "", expression)))
    operands = {name: operand for name, operand in OPERANDS.items() if name in words}
    return eval(f"lambda {', '.join(operands)}: {expression}", NAMES), list(operands.values())


def assert_like_numpy(function, arguments, *, exact):
    """The values by the reference interpreter, and by the trace alone how the results lie and what they share."""
    assert_traces(function, *arguments, exact=exact)
    (trace, results), arrays = traced(function, *arguments), [x for x in arguments if hasattr(x, "dtype")]
    for ours, theirs in zip(leaves(results), leaves(function(*arguments)), strict=True):
        if isinstance(theirs, np.ndarray) and theirs.size:
            assert (axis_order(ours), ours._is_writeable) == (axis_order(theirs), theirs.flags.writeable)
            viewed = [given._cell is ours._cell for given in trace.arguments]
            assert viewed == [np.shares_memory(theirs, array) for array in arrays]
