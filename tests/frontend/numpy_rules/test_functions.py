"""Each rule against NumPy, through the reference interpreter: values, dtypes, shapes, and scalars or arrays."""

import copy
import inspect
from pathlib import Path

import numpy as np
import pytest

from nbgraph.frontend.numpy_rules import FUNCTIONS
from tests.compare import assert_traces, noise

TABLE = noise(4, seed=1)
OPERANDS = {
    "x": noise(3, 4),
    "t": noise(2, 3, 4, dtype="float32"),
    "v": noise(4, dtype="float32"),
    "i": noise(3, 4, dtype="int8"),
    "u": noise(4, dtype="uint8"),
    "b": noise(4, dtype="bool"),
    "z": np.array(2.5),
    "s": np.float32(1.5),
    "e": np.ones((0, 3)),
    "dt": 0.25,
    "n": 2,
}


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


EXACT = cases("""
    s.copy(); s.T; s.reshape(()); s.squeeze(); s.astype("f8"); np.astype(s, "f8"); np.copy(s); s.real; copy.copy(s)
    s[()]; s[...]; s.ravel(); np.zeros_like(s); np.flip(s); np.roll(s, 1); np.broadcast_to(s, ()); s + 1; -z; z + z
    z.round(); z.clip(0, 1); z.astype("f4"); z.T; z.copy(); np.round(z, 1); np.where(z > 0, z, 0); np.dot(z, z)
    z.sum(keepdims=True); z.sum(-1); z.argmax(0); np.add.reduce(z); np.isscalar(s); np.isscalar(z); np.isscalar(dt)
    b**2; b**n; b**b; b**3; np.power(b, 2); b[0]**2; b**0.5; i**2.0; i**0; i**5; i**True; 2**u; v**-1; x**2; x**1
    divmod(x, v); divmod(i, 3); divmod(dt, v); np.add.outer(v, u); np.add.outer(v, 2.0); np.add(v, u, dtype="f8")
    np.add(x, x, dtype="f4"); np.divide(i, n, dtype="f4"); np.less(x, 1, dtype=bool); x + [1, 2, 3, 4]; v * range(4)
    np.full_like(u, 2.7); np.full_like(u, dt); np.full_like(x, v); np.full_like(x, [1, 2, 3, 4]); np.ones_like(i, "f4")
    np.empty_like(u).shape; np.linspace(v, dt, 5); np.logspace(s, 2, 4).shape
    np.where(b, 1, 0); np.where(b, dt, n); np.where(b, True, False); np.where(dt, v, 0); np.where(v, u, i)
    np.clip(u, -1, 300); np.clip(u, None, None); np.clip(i, 0.5, 2); np.clip(b, 0, 1); np.clip(v, 1, -1); v.clip(0)
    np.clip(dt, v, 1); np.clip(TABLE, -dt, dt); v.clip(max=0); np.clip(v, np.nan, 1); np.clip(u, -1, i)
    np.round(i, -1); np.round(i, 1); np.around(v, 2); np.round(v, 50); np.round(x, 400); np.round(x * 1e-20, 23)
    np.concatenate([v, 1.0], axis=None); np.concatenate([u, [1]]); np.concatenate(x); np.concatenate([x, x, e.T], 1)
    np.concatenate([i, x], dtype="f4"); np.stack([s, dt]); np.stack(x, 1); np.stack([x, i], -1); np.hstack([v, 1.0])
    np.hstack([x, i]); np.vstack([v, x]); np.column_stack([v, x.T]); np.atleast_1d(s); np.atleast_2d(v)
    np.split(v, [1, 9]); np.split(v, n); np.split(v, []); np.split(v, np.array([1, 3])); np.split(x, 2, -1)
    np.roll(x, (1, 2), (0, 1)); np.roll(x, (1, 2)); np.roll(x, 1, (0, 0)); np.roll(e, 1, 0); np.roll(x, -13, 1)
    np.diff(b); np.diff(v, 9); np.diff(i, 2, 0); np.flip(t, (0, -1)); np.flip(x); np.swapaxes(t, 0, -1); t.mT
    np.moveaxis(t, (0, 1), (-1, 0)); np.matrix_transpose(t); np.expand_dims(x, (0, -1)); np.squeeze(x[:1, None])
    x[:1, None].squeeze(1); np.broadcast_to(v, (2, 4)); t.transpose(1, 2, 0); x.transpose(None); np.transpose(t)
    x.reshape(-1, order="F"); x.reshape(n, -1); np.reshape(x, [6, 2]); x.reshape(np.array([6, 2])); e.reshape(-1, 3)
    x.T.ravel("A"); np.ravel(t.T); t.flatten("F"); x.astype(int); x.astype(bool); v.astype(None); copy.deepcopy(x)
    x[n]; x[-n:]; x[::-1, None]; x[..., 0]; x[0, 0]; x[0, 0, ...]; x[()]; x[np.int8(1)]; x[:10**30]; x[5:1]; t[1, ::-2]
    len(x); list(x); list(reversed(v)); np.shape(x); np.ndim(x); np.size(x); np.size(x, 0); x.nbytes; x.T.strides
    np.result_type(v, dt) == "f4"; np.result_type(i, u) == "i2"; isinstance(x, np.ndarray); isinstance(s, np.float32)
    b.sum(); b.prod(); b.max(); b.argmax(); u.sum(); np.prod(i, 1); x.sum(dtype=int); x.sum(dtype=bool); np.ptp(i, 0)
    np.max(t, (0, 2)); np.amax(x, 1, keepdims=True); np.min(x); np.amin(i, -1); np.argmax(t, 1); np.argmin(t)
    x.argmax(keepdims=True); np.any(i, 0); np.all(i); np.count_nonzero(i, 0); np.sum(i, ()); np.add.reduce(b)
    np.maximum.reduce(x, 1); np.minimum.reduce(x); np.logical_or.reduce(i, 1); np.logical_and.reduce(i, None)
    np.multiply.reduce(i); e.sum(0); e.prod(); e.any(); e.all(0); e.max(1); e.argmax(1); i.mean(dtype="i1")
    i.var(dtype="i8"); b @ b; i @ u; e @ x; e.T @ e; np.dot(v, 2.0); np.dot(u, n); np.outer(x, u)
""")
ROUNDED = cases("""
    x**3; v**4; abs(x)**dt; dt**v; v**np.int64(2); np.mean(t, (0, 1)); i.mean(); b.mean(); i.mean(dtype="f4")
    np.var(x, 1, keepdims=True); v.var(ddof=0.5); i.var(); b.var(); v.var(dtype="f8"); np.std(x, 0, ddof=1); e.mean()
    x.var(ddof=20); e.var(0); i.std(dtype="f4"); np.linalg.norm(i); np.linalg.norm(x, axis=1, keepdims=True)
    np.linalg.norm(v, 1); np.linalg.norm(v, np.inf); np.linalg.norm(x, -np.inf, 0); np.linalg.norm(t, "fro", (1, 2))
    x @ v; v @ x.T; v @ v; t @ x.T; v @ t.mT; TABLE @ v; [1, 2, 3, 4] @ v; t[:, None] @ t.mT; x.dot(v); np.dot(t, x.T)
""")


def function_of(expression):
    return eval(f"lambda {', '.join(OPERANDS)}: {expression}", {"np": np, "copy": copy, "TABLE": TABLE})


@pytest.mark.parametrize("expression", EXACT + ROUNDED)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_rule_gives_what_numpy_gives(expression):
    assert_traces(function_of(expression), *OPERANDS.values(), exact=expression in EXACT)


def test_every_registered_function_has_a_case():
    pages = [page for page in Path(__file__).parent.parent.rglob("*.py") if "refusals" not in page.name]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    names = [f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1) for function in FUNCTIONS]
    assert [name for name in names if f"{name}(" not in text] == []


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_rule_takes_its_positional_arguments_in_numpys_order(function):
    def positional(callee):
        return [p for p in inspect.signature(callee).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]

    try:
        theirs = positional(function)
    except ValueError:
        pytest.skip("this NumPy has no signature for it")
    pairs = zip(positional(FUNCTIONS[function]), theirs, strict=False)
    assert [(a.name, b.name) for a, b in pairs if a.name != b.name and b.kind is not b.POSITIONAL_ONLY] == []
