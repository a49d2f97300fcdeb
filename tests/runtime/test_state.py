"""Shared values, updates in place, and arenas that functions share."""

import copy
import pickle
import threading

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.ops import add_update
from tests.graphs import S1, Seen, TrackingAllocator, noise, position

LEVELS = [0, 1, 2]


def plus_one(seen, **options):
    graph = ng.Graph()
    y = graph.input("x", (None,), "float32") + 1
    return y, graph.compile([seen.lend(y)], **options)


@pytest.mark.parametrize("is_shared", [True, False])
def test_functions_have_one_address_only_in_one_arena(is_shared):
    seen, options = Seen(), {"arena": ng.Arena()} if is_shared else {}
    (y, first), (z, second) = plus_one(seen, **options), plus_one(seen, **options)
    first(noise(1234)), second(noise(1234, seed=1))
    np.testing.assert_array_equal([seen[y], seen[z]], [noise(1234) + 1, noise(1234, seed=1) + 1])
    assert (first.address(y) == second.address(z)) == is_shared


def test_a_shared_arena_grows_to_the_largest_need():
    arena = ng.Arena()
    (_, first), (_, second) = plus_one(Seen(), arena=arena), plus_one(Seen(), arena=arena)
    for function, length, nbytes in [(first, 16, 64), (second, 1600, 6400), (first, 16, 6400)]:
        function(noise(length))
        assert arena.nbytes == nbytes


def test_functions_on_one_arena_take_turns():
    arena, inside, overlaps = ng.Arena(), [], []

    def visit(array):
        inside.append(array[0])
        threading.Event().wait(0.002)
        overlaps.append(len(inside) > 1 or inside[0] != array[0])
        inside.pop()

    def work(number):
        graph = ng.Graph()
        function = graph.compile([(graph.input("x", 8, "float64") + 1, visit)], arena=arena)
        for _ in range(10):
            function(np.full(8, float(number)))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert overlaps == [False] * 30


@pytest.mark.parametrize("device", ["cpu", S1])
def test_re_entering_a_function_that_takes_turns_is_an_error(device):
    graph, state, depth = ng.Graph(), ng.Shared(np.zeros(2)), [1]
    w = graph.shared(state)
    token = ng.ops.nop_callback(lambda: depth and depth.pop() and function(), [w + 1], device=device)
    function = graph.compile([], effects=[add_update(w, ng.ops.virtual_dep(graph.constant(1.0), token))])
    with pytest.raises(ng.ReentryError, match="take turns"):
        function()
    function()
    assert state.value.tolist() == [1, 1]


def test_views_of_a_shared_value_alias_it_and_only_a_new_layout_is_planned():
    graph, state, events = ng.Graph(), ng.Shared(noise(46)), []
    x = graph.shared(state)
    r = x.reshape(2, -1)
    s = r[1:]
    function = graph.compile([s + 1, x + 1, ng.ops.mark_dynamic(x) + 1], opt_level=0, plugins=[events.append])

    def plans_for(array):
        state.value = array
        events.clear()
        wanted = array.reshape(2, -1)[1:] + 1, array + 1, array + 1
        for got, want in zip(function(), wanted, strict=True):
            np.testing.assert_array_equal(got, want)
        assert function.address(x) == function.address(r) == array.ctypes.data
        assert function.address(s) == array[len(array) // 2 :].ctypes.data
        assert {function.storage(var) for var in (x, r, s)} == {"persistent"}
        return sum(isinstance(event, ng.events.StaticMemAlloc) for event in events)

    arrays = [state.value, state.value, noise(46, seed=1), noise(20), noise(40)[::2]]
    assert list(map(plans_for, arrays)) == [1, 0, 0, 1, 1]


def test_rules_that_count_elements_follow_a_rebound_shape():
    graph, state = ng.Graph(), ng.Shared(noise(6))
    x = graph.shared(state)
    function = graph.compile([x.mean(), np.roll(x, 8), np.ones_like(x)])
    for array in map(abs, (noise(6), noise(11), noise(1))):  # a mean that cancels would depend on the order of its sum
        state.value = array
        for got, want in zip(function(), (array.mean(), np.roll(array, 8), np.ones_like(array)), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-6, strict=True)


def test_a_rule_that_was_built_on_the_old_shape_refuses_a_new_one():
    graph, state = ng.Graph(), ng.Shared(noise(6))
    function = graph.compile(np.split(graph.shared(state), 2))
    state.value = noise(8)
    with pytest.raises(ng.ShapeError, match=r"split was built for shape \(6,\), but meets shape \(8,\)"):
        function()


@pytest.mark.parametrize(("array", "error"), [(np.zeros(3), ng.DTypeError), (noise(3, 1), ng.ShapeError)])
def test_a_shared_value_keeps_its_rank_and_dtype(array, error):
    state = ng.Shared(noise(3))
    with pytest.raises(error, match="cannot be rebound"):
        state.value = array
    np.testing.assert_array_equal(state.value, noise(3))


@pytest.mark.parametrize("opt_level", LEVELS)
@pytest.mark.parametrize("view", [lambda x: x[:30, :30], lambda x: x[::-2, 1::2].T])
def test_an_update_writes_in_place_after_the_other_readers(opt_level, view):
    memory = noise(60, 60)
    expected, graph = memory.copy(), ng.Graph()
    w, delta = graph.shared(view(memory)), graph.input("delta", 30, "float32")
    new = add_update(w, delta, alpha=0.5, beta=2, bias=1)
    function = graph.compile([new, w * 3], opt_level=opt_level)
    for _ in range(3):
        old = view(expected).copy()
        view(expected)[...] = 0.5 * old + 2 * noise(30) + 1
        np.testing.assert_array_equal(function(noise(30)), [view(expected), old * 3])
        np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("opt_level", LEVELS)
@pytest.mark.parametrize(
    "delta",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: (x * 2).T,
        lambda x: x[::-1] + 1,
        lambda x: x.max(1),
        lambda x: np.roll(x, 1),
    ],
)
def test_an_update_reads_only_old_elements_of_its_own_value(opt_level, delta):
    array, graph = noise(40, 40), ng.Graph()
    expected, x = array + delta(array), graph.shared(array)
    graph.compile([], effects=[add_update(x, delta(x))], opt_level=opt_level)()
    np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("opt_level", LEVELS)
def test_two_values_can_each_be_updated_from_the_other(opt_level):
    p, q, graph = noise(9), noise(9, seed=1), ng.Graph()
    expected, (a, b) = (p + 2 * q, q - p), graph.shared([p, q])
    graph.compile([], effects=[add_update(a, 2 * b), add_update(b, -a)], opt_level=opt_level)()
    np.testing.assert_array_equal((p, q), expected)


def test_a_fused_update_is_one_step_with_no_arena():
    graph = ng.Graph()
    w, gradient = graph.shared(noise(100)), graph.input("gradient", 100, "float32")
    function = graph.compile([], effects=[add_update(w, gradient + 0.1 * w, beta=-0.01)])
    assert (len(function.sequence), function.plan.arena_bytes) == (1, 0)


def test_a_factor_of_zero_assigns_even_over_nan():
    array, graph = np.full(3, np.nan), ng.Graph()
    graph.compile([], effects=[add_update(graph.shared(array), [1.0, 2, 3], alpha=0)])()
    assert array.tolist() == [1, 2, 3]


@pytest.mark.parametrize("priority", [100, -100])
def test_a_view_of_an_updated_value_is_granted_only_if_the_update_comes_after_its_readers(priority):
    array, graph, allocator, held = noise(2, 3), ng.Graph(), TrackingAllocator(), []
    x = graph.shared(array)
    d = 1.3 * x
    update, r = add_update(x, d), x.reshape(6)
    d.priority = update.priority = priority
    r.name = "r"
    y = ng.ops.inject_callback(ng.ops.require_dynamic(r), lambda _: held.extend(allocator.names)) + 2.3
    function = graph.compile(y, effects=[update], opt_level=0, allocator=allocator)
    np.testing.assert_array_equal(function(), noise(6) + 2.3)
    np.testing.assert_array_equal(array, noise(2, 3) + 1.3 * noise(2, 3))
    assert (held, function.address(r) == array.ctypes.data) == (([], True) if priority > 0 else (["r"], False))
    assert (position(function, update) > position(function, y)) == (priority > 0)


def test_an_input_that_is_the_updated_array_is_read_as_it_was():
    array, graph = noise(50), ng.Graph()
    w, x = graph.shared(array), graph.input("x", 50, "float32")
    function = graph.compile(add_update(w, 1) - x[::-1])
    function(noise(50))
    old = array.copy()
    np.testing.assert_array_equal(function(array), (old + 1) - old[::-1])


def test_concurrent_updates_are_not_lost():
    array, graph = np.zeros(100_000), ng.Graph()
    function = graph.compile([], effects=[add_update(graph.shared(array), 1)])
    threads = [threading.Thread(target=lambda: [function() for _ in range(50)]) for _ in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert (array == 200).all()


def test_two_updates_of_one_value_are_an_error():
    graph, state = ng.Graph(), ng.Shared(noise(3))
    with pytest.raises(ng.GraphError, match="two updates"):
        graph.compile([add_update(graph.shared(state), 1), add_update(graph.shared(state), 2)])


@pytest.mark.parametrize("opt_level", LEVELS)
def test_an_operator_cannot_need_the_old_and_the_new_value(opt_level):
    graph = ng.Graph()
    w = graph.shared(noise(3))
    with pytest.raises(ng.GraphError, match=r"cycle.*both the old and the new"):
        graph.compile(add_update(w, 1) - w, opt_level=opt_level)


def test_what_cannot_be_updated_is_named():
    graph, array = ng.Graph(), noise(4)
    with pytest.raises(ng.GraphError, match=r"made by constant, but only a var of Graph\.shared"):
        add_update(graph.constant(array), 1)
    with pytest.raises(ng.ShapeError, match=r"\(5,\) does not broadcast to shape \(4,\)"):
        add_update(graph.shared(array), noise(5))
    with pytest.raises(ng.DTypeError, match="cannot be written"):
        add_update(graph.shared(np.arange(3)), 1, beta=0.5)
    with pytest.raises(ng.ReadOnlyError, match="read-only"):
        graph.compile(add_update(graph.shared(ng.constant(array)), 1))
    with pytest.raises(ng.GraphError, match="overlap in memory"):
        graph.compile([add_update(graph.shared(array), 1), graph.shared(array[1:])])


def test_iteration_refuses_a_rebound_length():
    graph, state = ng.Graph(), ng.Shared(noise(2))
    function = graph.compile(sum(graph.shared(state)))
    state.value = noise(8)
    with pytest.raises(ng.ShapeError, match="iteration was built for shape"):
        function()


def test_a_copy_of_a_shared_value_is_rebound_alone():
    state = ng.Shared(noise(2))
    for other in (copy.copy(state), pickle.loads(pickle.dumps(state))):
        np.testing.assert_array_equal(other.value, noise(2))
        other.value = noise(3)
    assert state.value.shape == (2,)


def test_numbers_that_would_be_lost_are_refused():
    with pytest.raises(ng.GraphError, match="a Shared or an ndarray"):
        ng.Graph().shared([1.0, 2.0])
    with pytest.raises(ng.RangeError, match="300"):
        ng.Graph().constant(300, "int8")
