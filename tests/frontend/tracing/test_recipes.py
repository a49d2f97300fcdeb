import gc
import itertools
import weakref

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.numpy_rules.ufuncs import UFUNCS, apply_ufunc
from nbgraph.frontend.tracing.trace import Trace, current_trace
from nbgraph.frontend.tracing.tracer import by_recipe
from nbgraph.graph import nodes_of

ARRAYS = [
    np.ones((3, 4)),
    np.ones((4, 3)).T,
    np.ones((2, 3, 1))[::-1],
    np.ones(8)[::2],
    np.ones(5),
    np.float64(1),
    np.ones(4, np.float32),
    np.ones(4, np.int8),
    np.ones(4, np.uint64),
    np.ones(4, np.int64),
    np.ones(4, bool),
]
NUMBERS = [2, 300, -0.0, 1e300]


def outcome(apply, trace, ufunc, operands):
    try:
        x = apply(ufunc, operands)
    except ng.Error as error:
        return str(error.args)
    if x is None:
        return None
    for node in nodes_of([x._value]):
        assert node.types == node.operation.result_types(*[value.type for value in node.inputs])
    return trace._facts.original(x._value), x._layout, x._is_scalar


@pytest.mark.parametrize("ufunc", sorted(UFUNCS, key=str), ids=str)
def test_a_recipe_gives_what_the_rules_give(ufunc):
    trace, served = Trace(), 0
    with trace.running():
        tracers = trace.stand_ins(ARRAYS)
        for operands in itertools.product([*tracers, *NUMBERS], repeat=ufunc.nin):
            if (short := outcome(by_recipe, trace, ufunc, operands)) is not None:
                assert short == outcome(apply_ufunc, trace, ufunc, operands), operands
                served += 1
    assert served or ufunc is np.power


def test_a_finished_trace_does_not_wait_for_the_garbage_collector():
    traces, table = [], np.ones(3)

    def function(x, scale):
        traces.append(weakref.ref(current_trace()))
        return x * scale + table + np.zeros(3)

    gc.disable()
    try:
        ng.jit(function)(np.ones(3), 2.0)
        assert [trace() for trace in traces] == [None]
    finally:
        gc.enable()
