"""Writes docs/numpy.md from the registries of the front end: `python tools/write_numpy_page.py`."""

import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from nbgraph.frontend.array import Array
from nbgraph.frontend.numpy_rules.composite_ufuncs import COMPOSITES, SPECIAL
from nbgraph.frontend.numpy_rules.linear import PRODUCT_RULES
from nbgraph.frontend.numpy_rules.registry import FUNCTIONS, HOST_STEPS
from nbgraph.frontend.numpy_rules.ufuncs import UFUNCS
from nbgraph.frontend.tracing.made.creators import CREATORS
from nbgraph.frontend.tracing.tracer import Tracer

TEMPLATE = """\
# The supported NumPy

<!-- Written by tools/write_numpy_page.py. Edit that script, and run it. -->

All of this works on the traced arrays of [`jit`](jit.md), and on the `Var`s of [a graph](graphs.md) if it writes to
nothing. Everything is a native kernel or a view, but for the [host steps](#host-steps). Any other function, method or
keyword raises an `ng.UnsupportedError` that names it. `ng.host_call` runs such a function as a step.

## Ufuncs

{ufuncs}

| | |
|---|---|
| keywords | `out`, `where`, `dtype`, `casting` and `order`; `axis` and `keepdims` for `vecdot` |
| `reduce`, `accumulate` | of every ufunc that has two operands and a result of one dtype, with `initial` and `where` |
| `outer` | of every elementwise ufunc that has two operands |
| `at` | of the elementwise ufuncs, but for {composites} |

Sums, products, extrema, `any` and `all` are reduced in parallel. Other reductions, and every `accumulate`, go from left
to right, as NumPy's do. NumPy does not pass `out=...` on to a traced array, so a result with no axes stays a scalar.

These of `scipy.special` are kernels too. nbgraph itself never imports SciPy.

{special}

## Functions

{functions}

In `np.linalg`:

{linalg}

Arrays that are made inside a jitted function, and can then be written to:

{creators}

## Methods and attributes

{methods}

`item`, `tolist`, `np.allclose` and `np.array_equal` give traced Python numbers: `ng.cond` takes them, `if` does not.
`flags` has the flags of contiguity, and `view` keeps the dtype.

## Host steps

These call NumPy's own routine between two kernels, and `explain()` shows the step under that routine's name. A singular
matrix raises `ng.LinAlgError`, which is an `np.linalg.LinAlgError`.

| functions | the host step is for |
|---|---|
{host_steps}

## Limits

| function | what is refused |
|---|---|
| `insert`, `delete`, `pad`, `tile`, the splits | counts, positions or widths that follow from data |
| `pad` | a function as the mode, and `reflect_type="odd"` |
| `quantile` and its kin | `weights`, and an empty axis |
| `reduce` with `where` | a ufunc whose order matters, such as `subtract` |
| `shares_memory`, `may_share_memory` | views of two arguments, which may lie otherwise in the next call |
| `broadcast_arrays`, `meshgrid(copy=False)` | writing to a result that repeats elements |
| `polyfit`, `intersect1d`, `setdiff1d` | `full`, `cov`, `assume_unique` and `return_indices` |
| `linalg.qr`, `linalg.cond` | `mode="raw"`, and norms other than 2 and -2 |

These are unspecified, as they are in NumPy: a search in a table that is not sorted, and the elements that `where=`
skips when there is no `out`. `einsum` and `multi_dot` group their sums in a cheap order, so infinities that cancel in
one order and not in another may give NaN where NumPy does not, or the other way round.

A `Var` may have extents of `None` wherever a rule does not build on them. Elsewhere the error names the function.
"""


def listed(names):
    return " ".join(f"`{name}`" for name in sorted(set(names)))


def paragraph(names):
    return textwrap.fill(listed(names), 120)


def is_linalg(function):
    return function.__module__ == "numpy.linalg"


def methods():
    """Those that only raise an error are left out."""
    own = {name: getattr(Tracer, name, None) for name in dir(np.ndarray) if not name.startswith("_")}
    refusal = Array.__bool__.__code__
    return [name for name, member in own.items() if member and getattr(member, "__code__", None) is not refusal]


def page():
    by_purpose = defaultdict(list)
    for function, purpose in HOST_STEPS.items():
        by_purpose[purpose].append("linalg." * is_linalg(function) + function.__name__)
    return TEMPLATE.format(
        ufuncs=paragraph([*(ufunc.__name__ for ufunc in (*UFUNCS, *COMPOSITES)), *PRODUCT_RULES]),
        composites=listed(ufunc.__name__ for ufunc in COMPOSITES),
        special=paragraph(SPECIAL),
        functions=paragraph(function.__name__ for function in FUNCTIONS if not is_linalg(function)),
        linalg=paragraph(function.__name__ for function in FUNCTIONS if is_linalg(function)),
        creators=paragraph(CREATORS),
        methods=paragraph(methods()),
        host_steps="\n".join(f"| {listed(names)} | {purpose} |" for purpose, names in sorted(by_purpose.items())),
    )


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs" / "numpy.md").write_text(page(), encoding="utf-8")
