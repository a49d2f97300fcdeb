"""No level of optimisation changes which graphs have an order, or loses a part of that order."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops
from nbgraph.primitives import Put, Window

pytestmark = pytest.mark.parametrize("opt_level", [0, 1, 2])


def test_a_product_of_the_old_value_can_be_added_to_the_new_one(opt_level):
    graph = ng.Graph()
    w = graph.shared(np.ones(3))
    assert graph.compile(w * 3 + ops.add_update(w, 1), opt_level=opt_level)().tolist() == [5] * 3


def test_a_write_into_what_follows_from_an_update_can_take_the_old_value(opt_level):
    graph = ng.Graph()
    w = graph.shared(np.ones(3))
    written = ops.add_update(w, 1)._apply(Put(0, Window((2,), (1,))), (w * 3)[:2])
    assert graph.compile(written, opt_level=opt_level)().tolist() == [3, 3, 2]


def test_a_cycle_is_refused_even_if_none_of_its_elements_is_read(opt_level):
    graph = ng.Graph()
    w = graph.shared(np.ones(3))
    with pytest.raises(ng.GraphError, match=r"(?s)cycle: add_update, SUBTRACT.*np\.concatenate"):
        graph.compile(np.concatenate([w - ops.add_update(w, 1), np.ones(3)])[3:] + 1, opt_level=opt_level)


def test_two_values_are_swapped_through_a_copy(opt_level):
    graph, arrays = ng.Graph(), [np.zeros(1), np.ones(1)]
    a, b = graph.shared(arrays)
    with pytest.raises(ng.GraphError, match=r"cycle: add_update, add_update.*\.copy\(\)"):
        graph.compile([ops.add_update(a, b, alpha=0), ops.add_update(b, a, alpha=0)], opt_level=opt_level)
    graph.compile([ops.add_update(a, b, alpha=0), ops.add_update(b, a.copy(), alpha=0)], opt_level=opt_level)()
    assert np.ravel(arrays).tolist() == [1, 0]


@pytest.mark.parametrize(
    "ignoring",
    [
        lambda x, w: np.concatenate([x, w])[3:] + 1,
        lambda x, w: -(x + 1)[:0],
        lambda x, w: ops.add_update(w, x, beta=0),
    ],
)
def test_an_order_passes_through_an_operand_whose_elements_are_not_read(opt_level, ignoring):
    graph, log = ng.Graph(), []
    x, w = graph.shared([np.ones(3), np.ones(3)])
    first = ops.nop_callback(lambda: log.append("first"), [x])
    first.priority = 1
    second = ops.nop_callback(lambda: log.append("second"), [ignoring(ops.virtual_dep(x, first), w)])
    graph.compile([], effects=[second], opt_level=opt_level)()
    assert log == ["first", "second"]
