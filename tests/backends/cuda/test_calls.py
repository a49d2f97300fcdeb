"""Tiers 1 and 3: what a call does with arrays on the device and on the host, with callbacks, threads and bad input."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cuda import dlpack
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.backends.cuda.launches import Launches, Table
from nbgraph.memory import Layout
from tests.backends.cuda.cases import PRODUCTS, single
from tests.backends.cuda.devices import IS_SIMULATED, jit, needs_device
from tests.compare import assert_same

pytestmark = needs_device


def two_steps(x):
    return (x - x.max(axis=0)) * x.min()


def spy(name):
    return mock.patch.object(open_gpu(0), name, wraps=getattr(open_gpu(0), name))


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def only_interface(array, **changes):
    return SimpleNamespace(__cuda_array_interface__={**array.__cuda_array_interface__, **changes}, owner=array)


def test_one_capture_serves_new_arrays_while_earlier_results_are_held():
    compiled, arrays = jit(two_steps), [single(6, 5, seed=seed) for seed in range(5)]
    inputs = list(map(ng.to_device, arrays))
    with spy("capture") as capture:
        results = list(map(compiled, inputs))
    assert capture.call_count == 1
    for result, array in zip(results, arrays, strict=True):
        assert_same(result.to_numpy(), two_steps(array))


def gemm_by_the_manual(gemm, bases, fastmath, stream):
    """Like cuBLAS, it keeps the addresses that it was given."""

    def column_major(matrix, rows, columns):
        assert matrix.leading >= (columns if matrix.is_transposed else rows)
        steps = matrix.spacing, *((matrix.leading, 1) if matrix.is_transposed else (1, matrix.leading))
        layout = Layout((gemm.batch, rows, columns), [step * gemm.dtype.itemsize for step in steps], gemm.dtype)
        return layout.view(open_gpu(0)._bytes(bases[matrix.base] + matrix.offset, layout.span().high))

    a, b = column_major(gemm.a, gemm.m, gemm.k), column_major(gemm.b, gemm.k, gemm.n)
    c = column_major(gemm.c, gemm.m, gemm.n)
    return lambda stream: np.copyto(c, a @ b)


@pytest.fixture
def blas(monkeypatch):
    if IS_SIMULATED:
        monkeypatch.setattr(open_gpu(0), "has_blas", True)
        monkeypatch.setattr(open_gpu(0), "gemm", gemm_by_the_manual)


@pytest.mark.parametrize("name", PRODUCTS)
def test_cublas_is_told_where_the_matrices_lie(name, blas):
    function, *arguments = PRODUCTS[name]
    compiled = jit(function)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(*arguments), function(*arguments))


def test_cublas_is_right_at_addresses_that_come_and_go(blas):
    compiled, b = jit(lambda a, b: a @ b + 1), single(65, 7).round()
    arrays = [single(6, 65, seed=seed).round() for seed in range(3)]
    inputs = list(map(ng.to_device, arrays))
    with spy("capture") as capture:
        for turn in [0, 0, 0, 1, 2, 1, 2, 1, 0] * 2:
            assert_same(compiled(inputs[turn], b).to_numpy(), arrays[turn] @ b + 1)
    assert capture.call_count >= len(arrays)


@pytest.mark.parametrize("wrap", [OnlyDLPack, only_interface])
def test_an_array_comes_in_by_either_protocol_without_a_copy(wrap):
    x = single(6, 8)[::2, ::-1]
    resident = ng.DeviceArray.copy_of(x, open_gpu(0))
    for _ in range(2):
        doubled, row = jit(lambda x: (x * 2, x[1]))(wrap(resident))
        assert row.address == resident.address + x.strides[0]
        assert_same(doubled.to_numpy(), x * 2)
        assert_same(row.to_numpy(), x[1])


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_describes_a_result_and_keeps_it_alive(max_version):
    result = jit(lambda x: x.T + 1)(ng.to_device(single(3, 5)))
    capsule, alive = result.__dlpack__(max_version=max_version), weakref.ref(result)
    assert dlpack.contents(capsule) == (result.address, Layout((5, 3), (4, 20), "float32"))
    del result
    assert alive() is not None
    del capsule
    gc.collect()
    assert alive() is None


def test_an_array_that_starts_between_vectors_gets_narrow_kernels():
    x = single(1 << 10 | 1)
    compiled, resident = jit(lambda x: x + 1), ng.to_device(x)
    for start in (0, 1, 0, 1, 1):
        part = resident.view(Layout((x.size - 1,), None, x.dtype, 4 * start))
        assert_same(compiled(part).to_numpy(), x[start:][: x.size - 1] + 1)


def test_numbers_trees_and_host_arrays_mix_with_device_arrays():
    def function(pair, count, *, options):
        return {"sum": (pair[0] * options["rate"] + pair[1] * count).max(), "count": count + 1}

    compiled, x, y = jit(function), single(7), single(7, seed=1)
    for count, rate in (2, 0.5), (-3, 0.25), (4, 0.5):
        got, want = (
            call([first, y], count, options={"rate": rate})
            for call, first in [(compiled, ng.to_device(x)), (function, x)]
        )
        assert (float(got["sum"]), got["sum"].shape, got["count"]) == (want["sum"], (), want["count"])


def test_specialised_numbers_and_rebound_variables_retrace():
    offset = 1.0
    compiled, x = jit(lambda x, n: x[:n] + offset), single(7)
    for n, offset in (2, 1.0), (3, 1.0), (2, 1.0), (2, 5.0):
        assert_same(compiled(ng.to_device(x), n).to_numpy(), x[:n] + offset)


def test_a_captured_array_is_read_anew_and_a_constant_stays_resident():
    table, fixed, x = single(9), ng.constant(single(9, seed=1)), single(9, seed=2)
    compiled, resident = jit(lambda x: x * table + fixed), ng.to_device(x)
    compiled(resident)
    table += 1
    with spy("upload") as upload:
        assert_same(compiled(resident).to_numpy(), x * table + fixed)
    assert sum(not isinstance(call.args[1], bytes) for call in upload.call_args_list) == 1


def test_a_graph_takes_device_arrays_and_tells_where_they_lay():
    graph = ng.Graph()
    x, y = graph.input("x", (None,), "float32"), graph.input("y", (), "float32")
    compiled = graph.compile(product := x * y, device="cuda:0")
    for length in 3, 5, 3, 3:
        result = compiled(ng.to_device(single(length)), y=np.float32(2))
        assert_same(result.to_numpy(), single(length) * 2)
        assert compiled.address(product) == result.address
    assert_same(compiled(ng.to_device(single(3)), 3).to_numpy(), single(3) * 3)
    assert_same(compiled(single(3), 4), single(3) * 4)


def test_a_callback_gets_a_host_copy_and_may_call_the_function_again():
    seen = []

    def callback(array):
        seen.append(array)
        if len(seen) == 1:
            seen.append(compiled(single(4, 3, seed=1))[0])

    graph = ng.Graph()
    x = graph.input("x", (4, 3), "float32")
    doubled = x * 2
    compiled = graph.compile([(doubled.T, callback), doubled.max() + x], device="cuda")
    (result,) = compiled(single(4, 3))
    assert not seen[0].flags.writeable
    assert_same(seen[0], single(4, 3).T * 2)
    for got, x in (result, single(4, 3)), (seen[-1], single(4, 3, seed=1)):
        assert_same(got, x.max() * 2 + x)


def test_a_failed_check_raises_and_the_next_call_works():
    compiled, base = jit(lambda a, b: a**b), np.arange(4)
    with pytest.raises(ng.DomainError):
        compiled(ng.to_device(base), ng.to_device(base - 1))
    assert_same(compiled(ng.to_device(base), ng.to_device(base)).to_numpy(), base**base)


def test_threads_share_a_function():
    compiled, arrays = jit(two_steps), [single(6, 5, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: (compiled(ng.to_device(x)).to_numpy(), compiled(x)), arrays))
    for pair, x in zip(results, arrays, strict=True):
        for result in pair:
            assert_same(result, two_steps(x))


def test_steps_can_be_launched_one_by_one_on_given_addresses():
    gpu, x = open_gpu(0), single(6, 5)
    program = jit(two_steps).compile(x)._latest()[0].program
    homes, (layout,) = [(buffer.base, buffer.offset) for buffer in program.buffers], program.results
    resident = ng.to_device(x)
    with gpu:
        arena, result = gpu.memory.allocate(program.plan.arena_bytes), gpu.memory.allocate(layout.nbytes)
        table = Table(gpu, 3)
        table.write([arena.address, resident.address, result.address])
        for step in program.steps:
            Launches(gpu, step.nests, homes, fastmath=False, is_aligned=True).step(table)
    got = ng.DeviceArray(gpu, result.address, layout.shape, layout.strides, layout.dtype, result)
    assert_same(got.to_numpy(), two_steps(x))


def test_dropped_results_are_recycled():
    compiled, x = jit(lambda x: x + 1), ng.to_device(single(5))
    compiled(x)
    assert len({compiled(x).address for _ in range(4)}) == 1


def test_too_little_memory_is_an_error_and_the_next_call_works():
    compiled = jit(lambda x: x[:, None] * x)
    with pytest.raises(ng.OutOfMemoryError, match="cuda:0 has no room"):
        compiled(ng.to_device(single(1 << 20)))
    assert_same(compiled(ng.to_device(single(3))).to_numpy(), np.outer(single(3), single(3)))


def test_nothing_moves_to_the_host_in_silence():
    x, graph = ng.to_device(single(3)), ng.Graph()
    for on_cpu in ng.jit(lambda x: x + 1), graph.compile(graph.input("x", (3,), "float32") + 1):
        for array in x, only_interface(x), OnlyDLPack(x):
            with pytest.raises(ng.DeviceError, match="device='cuda'"):
                on_cpu(array)
    with pytest.raises(ng.DeviceError, match="to_numpy"):
        np.asarray(x)


def test_arrays_that_the_device_cannot_read_are_refused():
    compiled, x, host = jit(lambda x: x + 1), ng.to_device(single(4)), single(4)
    elsewhere = type("Elsewhere", (OnlyDLPack,), {"__dlpack_device__": lambda self: (dlpack.CUDA, 7)})(x)
    for array, error, message in [
        (elsewhere, ng.DeviceError, "on cuda:7"),
        (only_interface(x, data=(host.ctypes.data, False)), ng.DeviceError, "no GPU's memory"),
        (only_interface(x, data=(x.address + 1, False)), ng.UnsupportedError, "not aligned"),
        (only_interface(x, mask=x), ng.UnsupportedError, "mask"),
        (only_interface(x, typestr="<f2", strides=None), ng.DTypeError, "float16"),
        (np.zeros(4, "u1,f4")["f1"], ng.UnsupportedError, "copy"),
    ]:
        with pytest.raises(error, match=message):
            compiled(array)
    assert_same(compiled(x).to_numpy(), host + 1)


def test_a_missing_device_is_named():
    with pytest.raises(ng.DeviceError, match="no device 'cuda:99'"):
        ng.jit(lambda x: x + 1, device="cuda:99")(single(3))


@pytest.mark.parametrize("place", [np.copy, ng.to_device])
def test_lengths_follow_from_the_data_on_the_device(place):
    def choose(x):
        x -= 1
        return x[x > 0], x[x < 0][::-1] * 2

    compiled = jit(choose)
    for row in ([2.0, -1.0, 3.0, 0.0], [2.0, 2.0, 2.0, -4.0], [0.0, 0.0, 1.0, 5.0]):
        x = place(np.array(row))
        backwards = x[::-1] if place is np.copy else x.view(Layout((4,), (-8,), x.dtype, 24))
        for got, want in zip(compiled(backwards), choose(np.array(row)[::-1]), strict=True):
            assert_same(got if place is np.copy else got.to_numpy(), want)
