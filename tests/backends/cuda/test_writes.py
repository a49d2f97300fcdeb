"""Tiers 1 and 3: indices, writes to arguments, loops and gradients."""

import signal
import threading
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.memory import Layout
from nbgraph.memory.views import address_of
from tests.backends.cuda.cases import single, whole
from tests.backends.cuda.devices import S1, jit, needs_device
from tests.backends.cuda.test_calls import OnlyDLPack, blas, only_interface, spy  # noqa: F401
from tests.backends.cuda.writing import (
    LOOPS,
    WRITING,
    WRITTEN_PRODUCTS,
    add_product,
    assert_writes_like,
    assign,
    count_in_a_loop,
    indices,
)
from tests.compare import assert_same, assert_same_trees, interpreted, noise

pytestmark = needs_device


class VersionedDLPack(OnlyDLPack):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def on_device(memory, *views):
    """A copy of the memory, and the same views of that."""
    resident = ng.to_device(memory)
    layouts = (Layout(x.shape, x.strides, x.dtype, address_of(x) - address_of(memory)) for x in views)
    return resident, *map(resident.view, layouts)


def increment(x):
    x += 1


@pytest.mark.parametrize("name", WRITING)
def test_a_program_does_what_numpy_does(name):
    function, *arguments = WRITING[name]
    assert_writes_like(jit(function), function, *arguments)


def test_chunks_of_chunks_accumulate():
    x = whole(257 * 32 + 3)
    assert_same(jit(np.cumsum)(x), np.cumsum(x))


@pytest.mark.parametrize("name", WRITTEN_PRODUCTS)
@pytest.mark.usefixtures("blas")
def test_cublas_leaves_a_destination_alone_until_the_epilogue(name):
    function, *arguments = WRITTEN_PRODUCTS[name]
    assert_writes_like(jit(function), function, *arguments)


@pytest.mark.usefixtures("blas")
def test_a_short_product_is_added_in_its_own_kernel():
    assert_writes_like(jit(add_product), add_product, whole(9, 11), whole(9, 20), whole(20, 11))


@pytest.mark.parametrize("wrap", [lambda array: array, VersionedDLPack, only_interface])
def test_a_device_array_is_written_where_it_lies(wrap):
    memory, compiled = single(12), jit(increment)
    resident, view = on_device(memory, memory[::-2])
    with spy("download") as download:
        for _ in range(3):
            compiled(wrap(view))
            increment(memory[::-2])
    assert download.call_count == 0
    assert_same(resident.to_numpy(), memory)


@pytest.mark.parametrize("options", [{}, {"record_level": 0}], ids=["replayed", "stepped"])
def test_only_a_host_arrays_own_elements_come_back(options):
    def function(even, odd):
        even += 1
        odd *= 2

    memory, expected = single(12), single(12)
    jit(function, **options)(memory[::2], memory[:0:-2])
    function(expected[::2], expected[:0:-2])
    assert_same(memory, expected)


@pytest.mark.parametrize("place", [np.copy, ng.to_device])
@pytest.mark.parametrize("options", [{}, {"record_level": 0}], ids=["replayed", "stepped"])
def test_a_bad_index_prevents_its_write_and_the_next_call_works(place, options):
    compiled, x = jit(assign, **options), place(np.zeros(4))
    with pytest.raises(IndexError):
        compiled(x, np.array([1, 4]), np.ones(2))
    compiled(x, np.array([0, 2]), np.ones(2))
    assert (x if place is np.copy else x.to_numpy()).tolist() == [1, 0, 1, 0]


def test_a_read_only_array_is_refused_on_a_later_call_too():
    compiled, x, host = jit(increment), ng.to_device(np.zeros(3)), np.zeros(3)
    compiled(x), compiled(x), compiled(host)
    host.flags.writeable = False
    frozen = jit(lambda x: np.broadcast_to(x, 3))(x)
    for array in host, frozen, only_interface(frozen), VersionedDLPack(frozen), OnlyDLPack(x), OnlyDLPack(frozen):
        with pytest.raises(ng.ReadOnlyError):
            compiled(array)
    assert (x.to_numpy().tolist(), host.tolist()) == ([2] * 3, [1] * 3)


@pytest.mark.parametrize("is_resident", [False, True])
def test_arguments_may_overlap_on_any_call(is_resident):
    def function(p, q):
        p -= 1.5
        return p * q

    compiled = jit(function)
    apart, shifted, mirrored, same = slice(10, 16), slice(1, 7), slice(9, 3, -1), slice(4, 10)
    for other in apart, apart, shifted, shifted, mirrored, same, apart:
        memory, expected = noise(16), noise(16)
        views = memory[same], memory[other]
        if is_resident:
            memory, *views = on_device(memory, *views)
        got = [x.to_numpy() if is_resident else x for x in (compiled(*views), memory)]
        assert_same_trees(got, [function(expected[same], expected[other]), expected])


def test_a_length_may_follow_from_arguments_that_overlap():
    def function(p, q):
        p += 1
        return q[q > 0]

    memory, expected = noise(9), noise(9)
    got = jit(function)(memory[:5], memory[2:])
    assert_same_trees([got, memory], [function(expected[:5], expected[2:]), expected])


def test_overlapping_arguments_are_refused_where_devices_would_part_them():
    def function(p, q):
        p += 1
        return ops.copy(q, "cpu") * 2

    memory = noise(9)
    with pytest.raises(ng.UnsupportedError, match="several devices"):
        jit(function)(memory[:5], memory[2:])


def test_another_device_sees_what_a_loop_has_written_over():
    graph = ng.Graph()
    start = graph.input("x", 3, "float64") * 2
    before = ops.elemwise("negative", start, device="cpu")
    last, _ = ng.scan(lambda carry, _: (carry + 1, None), start, length=2)
    function = graph.compile([before, ops.elemwise("negative", last, device="cpu")], device="cuda")
    np.testing.assert_array_equal(function(noise(3)), [-2 * noise(3), -(2 * noise(3) + 1 + 1)])


def test_a_counted_loop_replays_one_graph_and_reads_nothing_back():
    compiled, xs = jit(lambda xs: ng.scan(lambda total, x: (total + x, total), xs[0], xs)), ng.to_device(whole(5, 2))
    with spy("capture") as capture, spy("download") as download, spy("synchronise") as synchronise:
        _, totals = compiled(xs)
    assert (capture.call_count, download.call_count, synchronise.call_count) == (1, 0, 0)
    assert_same(totals.to_numpy(), whole(5, 2)[0] + whole(5, 2).cumsum(axis=0) - whole(5, 2))


@pytest.mark.parametrize("options", [{"device": S1}, {"record_level": 0}, {"check_first_run": True}], ids=str)
def test_loops_run_in_a_stepped_call(options):
    function, *arguments = LOOPS["a branch and a loop in a scan"]
    assert_writes_like(jit(function, **options), function, *arguments)


@pytest.mark.parametrize("device", ["cuda", S1])
def test_a_body_may_have_host_steps_and_checks(device):
    def function(x):
        return ng.while_loop(lambda v: v[0] < 3, lambda v: ng.host_call(np.flip, v, v + 1) * 2, x)

    assert_writes_like(jit(function, device=device), function, np.array([0.0, -0.5]))
    with pytest.raises(IndexError):
        jit(count_in_a_loop, device=device)(np.zeros(4), np.array([1, 4]))


@pytest.mark.parametrize("device", ["cuda", S1])
def test_ctrl_c_stops_an_endless_loop_on_any_stream(device):
    graph, gpu = ng.Graph(), open_gpu(0)
    x = graph.input("x", 1, "float32")
    last = ng.while_loop(lambda v: v[0] > 0, lambda v: -v * -1, ops.copy(x, device))
    function, download, turns = graph.compile([last, x + 1], device="cuda"), gpu.download, iter(range(3, -99, -1))

    def interrupting(*arguments):
        download(*arguments)
        if next(turns, 1) == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with mock.patch.object(gpu, "download", interrupting), pytest.raises(KeyboardInterrupt):
        function(np.ones(1, np.float32))
    np.testing.assert_array_equal(function(-np.ones(1, np.float32)), [[-1], [0]])


def test_a_gradient_goes_through_indices_writes_and_a_scan():
    def loss(table, rows):
        picked = table[rows]
        picked[1:] *= picked[:-1]
        return ng.scan(lambda total, x: (total * x, None), table[0], picked[:2])[0].sum() + picked.sum()

    arguments = noise(5, 2), indices(5, 70)
    assert_same(ng.grad(loss, device="cuda")(*arguments), interpreted(ng.grad(loss), *arguments), exact=False)


def test_sorting_and_factorising_are_host_steps():
    def function(a, b):
        b[:] = np.sort(b)
        return np.linalg.solve(a + 9 * np.eye(3), b)[np.argsort(a[0])]

    assert_writes_like(jit(function), function, noise(3, 3), noise(3, seed=1), exact=False)


def test_host_arrays_of_the_other_byte_order_are_read_and_written():
    def function(x, y):
        x[1:] += y[:-1]
        return x * 2

    for dtype in (">f8", ">f4", ">i2"):
        ours, theirs = (noise(9, dtype=dtype) for _ in range(2))
        assert_same(jit(function)(ours[:6], ours[3:]), function(theirs[:6], theirs[3:]))
        assert ours.tobytes() == theirs.tobytes()

    graph, state, out = ng.Graph(), np.arange(4, dtype=">f4"), np.zeros(4, ">f4")
    total = ops.add_update(graph.shared(state), graph.input("x", 4, "float32"))
    graph.compile(total * 2, device="cuda")(ng.to_device(state), out=out)
    assert (state.tolist(), out.tolist()) == ([0, 2, 4, 6], [0, 4, 8, 12])
