import collections
import pickle
import types

import numpy as np
import pytest

from nbgraph.backends.cpu.native import (
    UNBOUND,
    CellBinding,
    DictPattern,
    Entry,
    GlobalBinding,
    NumberPattern,
    ScalarPattern,
    SequencePattern,
    StaticPattern,
)
from nbgraph.errors import InternalError
from tests.backends.cpu.native.kernels import MISSED, addition, echo, entry_with, like, record, variant

Pair = collections.namedtuple("Pair", "left right")
FLOAT = NumberPattern(float)


class Subclass(np.ndarray):
    pass


class Comparing:
    """Runs `action` whenever it is compared, and answers with its result."""

    def __init__(self, action):
        self.action = action

    def __eq__(self, other):
        return self.action()


def static(value):
    return StaticPattern(type(value), value)


def raising(error):
    def action(*_):
        raise error

    return action


def test_a_matching_call_runs_in_a_builtin():
    a, b = np.arange(5.0), np.ones(5)
    function = entry_with(variant(addition(5), like(a), like(b))).function
    assert isinstance(function, types.BuiltinFunctionType)
    assert function(a, b).tolist() == [1, 2, 3, 4, 5]


def test_a_miss_gets_the_call_as_it_was_made():
    assert Entry(lambda *args, **kwargs: (args, kwargs)).function(1, 2, x=3) == ((1, 2), {"x": 3})
    with pytest.raises(KeyError):
        Entry(raising(KeyError())).function()


@pytest.mark.parametrize(
    "other",
    [
        np.zeros((2, 3), "float64"),
        np.zeros((2, 3), "int32"),
        np.zeros((2, 3), np.dtype("float32").newbyteorder()),
        np.zeros((2, 3), "float32", order="F"),
        np.zeros((2, 3), "float32")[::-1],
        np.zeros((1, 3), "float32"),
        np.zeros((2, 3, 1), "float32"),
        np.zeros((2, 3), "float32").view(Subclass),
        np.float32(0),
        [[0.0] * 3] * 2,
        None,
    ],
)
def test_any_other_array_misses(other):
    assert entry_with(echo(like(np.zeros((2, 3), "float32")))).function(other) == MISSED


def test_dtypes_match_by_meaning():
    array = np.zeros(3, "int64")
    function = entry_with(echo(like(array))).function
    twice_swapped = array.view(array.dtype.newbyteorder().newbyteorder())
    for equal in (pickle.loads(pickle.dumps(array)), array.view(np.longlong), twice_swapped):
        assert function(equal)[0] is equal
    assert function(array.view("uint64")) == MISSED


@pytest.mark.parametrize(("shape", "strides"), [((1, 3), (800, 8)), ((3, 1), (8, -16)), ((0, 3), (8, 40))])
def test_strides_that_reach_no_element_need_not_match(shape, strides):
    other = np.lib.stride_tricks.as_strided(np.zeros(3), shape, strides)
    assert entry_with(echo(like(np.zeros(shape)))).function(other)[0] is other


def test_scalars_and_numbers_match_by_exact_type():
    values = [1.0, 1, True, np.float64(1), np.int64(1), np.True_]
    for value in values:
        pattern = (ScalarPattern if isinstance(value, np.generic) else NumberPattern)(type(value))
        function = entry_with(echo(pattern)).function
        assert [function(other) is not MISSED for other in values] == [other is value for other in values]


def test_static_values_match_by_identity_or_by_type_and_equality():
    nan = float("nan")
    function = entry_with(echo(static("mean"), static(1), static(nan))).function
    assert function("".join(["me", "an"]), 1, nan) == ()
    assert function("sum", 1, nan) == MISSED
    assert function("mean", True, nan) == MISSED
    assert function("mean", 1, float("nan")) == MISSED


def test_a_static_object_matches_itself_after_a_change_of_class():
    module = types.ModuleType("module")
    function = entry_with(echo(static(module))).function
    module.__class__ = type("Patched", (types.ModuleType,), {})
    assert function(module) == ()


def test_a_comparison_that_fails_misses_but_an_interrupt_is_raised():
    entry = entry_with(echo(static(Comparing(None))))
    assert entry.function(Comparing(raising(ValueError()))) == MISSED
    with pytest.raises(KeyboardInterrupt):
        entry.function(Comparing(raising(KeyboardInterrupt())))


def test_keywords_match_by_name_and_order():
    function = entry_with(echo(FLOAT, FLOAT, FLOAT, keywords=("low", "high"))).function
    assert function(1.0, low=2.0, high=3.0) == (1, 2, 3)
    assert function(1.0, **{"".join(["l", "ow"]): 2.0, "high": 3.0}) == (1, 2, 3)
    assert function(1.0, high=3.0, low=2.0) == MISSED
    assert function(1.0, 2.0, high=3.0) == MISSED
    assert function(1.0, 2.0, 3.0) == MISSED
    assert function(1.0, low=2.0) == MISSED
    assert function(1.0) == MISSED
    assert entry_with(echo(FLOAT)).function(1.0, extra=2.0) == MISSED


def test_nested_inputs_are_arrays_depth_first_and_then_numbers():
    a, b, scalar = np.zeros(1), np.zeros(2), np.int8(3)
    inner = DictPattern((static("x"), static(7)), (SequencePattern(Pair, (like(a), FLOAT)), ScalarPattern(np.int8)))
    function = entry_with(echo(NumberPattern(int), SequencePattern(list, (inner, static(None))), like(b))).function
    inputs = function(4, [{"x": Pair(a, 0.5), 7: scalar}, None], b)
    assert [*map(id, inputs[:3]), *inputs[3:]] == [id(a), id(scalar), id(b), 4, 0.5]
    for other in (
        ({"x": Pair(a, 0.5), 7: scalar}, None),
        [{"x": Pair(a, 0.5), 7: scalar}],
        [{"x": (a, 0.5), 7: scalar}, None],
        [{"x": Pair(b, 0.5), 7: scalar}, None],
        [{7: scalar, "x": Pair(a, 0.5)}, None],
        [{"x": Pair(a, 0.5), 7.0: scalar}, None],
        [{"x": Pair(a, 0.5), 7: scalar, 8: scalar}, None],
        [collections.OrderedDict({"x": Pair(a, 0.5), 7: scalar}), None],
    ):
        assert function(4, other, b) == MISSED


def test_containers_match_by_length():
    function = entry_with(echo(SequencePattern(tuple, (FLOAT,)), SequencePattern(list, ()))).function
    assert function((1.0,), []) == (1,)
    assert {function((), []), function((1.0, 2.0), []), function((1.0,), [1.0])} == {MISSED}


def test_a_container_that_a_comparison_empties_misses():
    parts = (static(Comparing(None)), like(np.zeros(2)))
    items = [Comparing(lambda: items.clear() or True), np.zeros(2)]
    assert entry_with(echo(SequencePattern(list, parts))).function(items) == MISSED
    named = {0: Comparing(lambda: named.clear() or True), 1: np.zeros(2)}
    assert entry_with(echo(DictPattern((static(0), static(1)), parts))).function(named) == MISSED


def test_a_prelude_replaces_the_numbers_or_declines():
    array = np.zeros(1)
    halves = echo(
        NumberPattern(int), like(array), FLOAT, prelude=lambda n, x: None if n % 2 else (n // 2, x * n, x > 0)
    )
    assert entry_with(halves).function(4, array, 0.5)[1:] == (2, 2.0, True)
    assert entry_with(halves).function(3, array, 0.5) == MISSED
    assert entry_with(echo(NumberPattern(int), like(array), FLOAT), halves).function(3, array, 0.5)[1:] == (3, 0.5)


@pytest.mark.parametrize(
    ("prelude", "error"),
    [(lambda x: 1 / x, ZeroDivisionError), (lambda x: [x], InternalError), (lambda x: ("x",), InternalError)],
)
def test_a_failing_prelude_ends_the_call(prelude, error):
    with pytest.raises(error):
        entry_with(echo(FLOAT), echo(FLOAT, prelude=prelude)).function(0.0)


def test_the_most_recently_hit_variant_is_tried_first():
    tried = []

    def accepting(wanted):
        return echo(FLOAT, prelude=lambda x: tried.append(wanted) or ((x,) if x == wanted else None))

    function = entry_with(*map(accepting, range(3))).function
    for value, order in [(0.0, [2, 1, 0]), (0.0, [0]), (1.0, [0, 2, 1]), (5.0, [1, 0, 2])]:
        tried.clear()
        function(value)
        assert tried == order


def test_reordering_during_a_search_hides_no_variant():
    def prelude(x):
        assert entry.function(1) == (1,)  # moves the last variant to the front

    entry = entry_with(echo(NumberPattern(int)), echo(FLOAT), echo(FLOAT, prelude=prelude))
    assert entry.function(2.0) == (2.0,)


def test_removed_variants_miss():
    floats, integers = echo(FLOAT), echo(NumberPattern(int))
    entry = entry_with(floats, integers)
    entry.remove(floats)
    entry.remove(floats)
    assert (entry.function(1.0), entry.function(1)) == (MISSED, (1,))
    entry.clear()
    assert entry.function(1) == MISSED


def test_a_call_misses_while_a_global_is_rebound():
    first, namespace = [1], {}
    entry = entry_with(variant(record()))
    entry.watch([GlobalBinding(namespace, "table", first), GlobalBinding(namespace, "len", UNBOUND)])
    for contents, outcome in [
        ({"table": first}, ()),
        ({"table": [1]}, MISSED),
        ({}, MISSED),
        ({"table": first, "len": len}, MISSED),
        ({"other": 0, "table": first}, ()),
    ]:
        namespace.clear()
        namespace.update(contents)
        assert entry.function() == outcome


def test_a_call_misses_while_a_cell_is_rebound():
    cell, entry = types.CellType(None), entry_with(variant(record()))
    entry.watch([CellBinding(cell, None)])
    assert entry.function() == ()
    del cell.cell_contents
    assert entry.function() == MISSED
    entry.watch([CellBinding(cell, UNBOUND)])
    assert entry.function() == ()
    cell.cell_contents = None
    assert entry.function() == MISSED
    entry.watch([])
    assert entry.function() == ()
