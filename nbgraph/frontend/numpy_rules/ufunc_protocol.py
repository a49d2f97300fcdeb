"""`__array_ufunc__`: a ufunc's call and its methods, with their keywords."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules import unbuffered
from nbgraph.frontend.numpy_rules.basic_indexing import index
from nbgraph.frontend.numpy_rules.composite_ufuncs import composite_of
from nbgraph.frontend.numpy_rules.linear import PRODUCTS
from nbgraph.frontend.numpy_rules.operands import broadcast, builder_of, contents, converted, gather, handles, lifted
from nbgraph.frontend.numpy_rules.reductions import accumulate, reduce
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, call_function, call_rule, described
from nbgraph.frontend.numpy_rules.shapes import copy
from nbgraph.frontend.numpy_rules.ufuncs import UFUNCS, apply_ufunc, loop_dtypes
from nbgraph.frontend.numpy_rules.writing import write_result

_REPEATING: dict[str, Any] = {"reduce": reduce, "accumulate": accumulate}


@functools.cache
def _rule_of(ufunc: np.ufunc, method: str) -> Any:
    return functools.partial(_REPEATING[method], f"{ufunc.__name__}.{method}", ufunc)


def _unsupported(name: str, operands: Sequence[Any]) -> UnsupportedError:
    return UnsupportedError(f"The ufunc {name}({described(operands)}) cannot be compiled. {WAY_OUT}")


def call_ufunc(ufunc: np.ufunc, method: str, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if method == "__call__" and not keywords and ufunc in UFUNCS:
        return apply_ufunc(ufunc, operands)
    if method == "__call__" and not keywords and ufunc in PRODUCTS:
        return PRODUCTS[ufunc](*operands)._as_scalar()
    if method == "at" and ufunc in UFUNCS:
        return unbuffered.at(ufunc, *operands)
    name, options = ufunc.__name__ + ("" if method == "__call__" else f".{method}"), dict(keywords)
    outs = options.pop("out", None)
    outs = outs if isinstance(outs, tuple) else (None,) * ufunc.nout
    if method in _REPEATING:
        return call_rule(name, _rule_of(ufunc, method), operands, {**options, "out": outs[0]})
    if name == "clip":  # which `ndarray.clip` calls
        return call_function(np.clip, operands, {**options, "out": outs[0]})
    if method not in ("__call__", "outer"):
        raise _unsupported(name, operands)
    where, order, _ = options.pop("where", True), options.pop("order", "K"), options.pop("subok", True)
    if builder_of(contents(operands)) is None:  # only `out` or `where` is traced
        builder = builder_of([*outs, where])
        assert builder is not None
        weak = [type(x) in (bool, int, float) for x in operands]
        operands = [x if weak[at] and not all(weak) else lifted(builder, x, name) for at, x in enumerate(operands)]
    if method == "outer":
        first, second = handles(name, operands)
        operands = [index(first, (..., *[None] * second.ndim)), second]
    results = _computed(name, ufunc, operands, options)
    if models := handles(name, operands) if order == "A" else []:
        order = "F" if all(x._lies_in("F") for x in models) else "C"
    casting, broadcasts = options.get("casting", "same_kind"), ufunc not in PRODUCTS
    others = [x for x in (*outs, where) if x is not None and x is not True]
    given = [
        _new(name, x, others, order)._as_fortran_as(models)
        if out is None
        else write_result(name, out, x, casting, where, broadcasts=broadcasts)
        for x, out in zip(results, outs, strict=True)
    ]
    return tuple(given) if ufunc.nout > 1 else given[0]


def _computed(name: str, ufunc: np.ufunc, operands: Sequence[Any], options: Mapping[str, Any]) -> Sequence[Handle]:
    if ufunc in PRODUCTS:
        return [call_rule(name, PRODUCTS[ufunc], operands, options)]
    if unknown := options.keys() - {"dtype", "casting"}:
        raise UnsupportedError(f"{name}({described(operands)}) does not support {min(unknown)}=. {WAY_OUT}")
    if ufunc in UFUNCS:
        return [apply_ufunc(ufunc, operands, **options)]
    if (rule := composite_of(ufunc)) is None:
        raise _unsupported(name, operands)
    builder, given = gather(name, operands)
    dtypes = loop_dtypes(ufunc, given, **options)
    arrays = broadcast(name, [converted(builder, *pair, name) for pair in zip(given, dtypes, strict=True)])
    results = rule(*arrays)
    return [x._as_one_loop(arrays)._as_scalar() for x in (results if ufunc.nout > 1 else [results])]


def _new(name: str, result: Handle, others: Sequence[Any], order: str | None) -> Handle:
    """Other outputs and `where` have a say in its shape and layout. NumPy leaves unset what `where` skips."""
    for other in others:
        model = apply_ufunc(np.logical_and, [result, other])
        result = copy(broadcast(name, [result, model])[0])._laid_out_as(model)
    return (result if order in ("K", None) else copy(result, order))._as_scalar()
