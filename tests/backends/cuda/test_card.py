"""Tier 3 alone: sizes that the simulator cannot afford, cuBLAS, and other libraries' arrays and streams."""

import os
import subprocess
import sys

import numpy as np
import pytest

import nbgraph as ng
from bench.check import wrong_answers
from bench.workloads import WORKLOADS, layer_norm, softmax
from tests.backends.cuda.cases import single, whole
from tests.backends.cuda.devices import jit, needs_card
from tests.backends.cuda.writing import add_product, assert_writes_like, assign, indices, normalise
from tests.compare import assert_behaves_like, assert_same, noise

pytestmark = needs_card

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

SLOW_CYCLES = 200_000_000


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_right_and_the_same_on_every_call(name):
    function, make_arguments = WORKLOADS[name]
    arguments, compiled = make_arguments(), jit(function)
    first = compiled(np, *arguments)
    assert wrong_answers(function, arguments, first) == []
    for _ in range(3):
        np.testing.assert_equal(compiled(np, *arguments), first)


@pytest.mark.parametrize("length", [5, 33, 100, 1000, 4096, 20_000, 32_768, 70_001])
def test_rows_of_any_length_are_normalised(length):
    x, gain = single((1 << 22) // length, length), single(length)
    assert wrong_answers(softmax, [x], jit(softmax)(np, x)) == []
    assert wrong_answers(layer_norm, [x, gain, gain], jit(layer_norm)(np, x, gain, gain)) == []


@pytest.mark.parametrize("shape", [(1 << 21, 3), (70_000, 64), (2049, 2047), (64, 70_000), (3, 1 << 21)], ids=str)
def test_large_reductions_and_transposes_are_exact_on_integers(shape):
    def function(x):
        return [reduce(x, axis=axis) for reduce in (np.sum, np.argmax) for axis in (0, 1, None)], x.T.copy()

    assert_behaves_like(jit(function), function, noise(*shape, dtype=np.int32))


def test_a_large_integer_product_is_exact():
    a, b = noise(1100, 70, dtype=np.int32), noise(70, 900, dtype=np.int32)
    assert_same(jit(lambda a, b: a @ b)(a, b), a @ b)


@pytest.mark.parametrize("extent", [7, 1 << 20])
@pytest.mark.parametrize("dtype", "?hfq")
def test_the_last_of_a_million_repeated_indices_wins(dtype, extent):
    values = noise(1 << 20, dtype=dtype)
    assert_writes_like(jit(assign), assign, np.zeros(extent, dtype), indices(extent, 1 << 20), values)


@pytest.mark.parametrize("dtype", "iQfd")
@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.minimum, np.fmax], ids=lambda ufunc: ufunc.__name__)
def test_a_million_atomics_lose_nothing(ufunc, dtype):
    def function(x, at, values):
        ufunc.at(x, at, values)

    arguments = whole(50, 3, dtype=dtype), indices(50, 1 << 20), whole(1 << 20, 3, dtype=dtype)
    assert_writes_like(jit(function), function, *arguments)


@pytest.mark.parametrize("shape", [(3_000_001, 1), (70_001, 30), (300, 70_000)], ids=str)
def test_large_accumulations_are_exact_on_integers(shape):
    def function(x):
        return [ufunc.accumulate(x, axis) for ufunc in (np.add, np.maximum) for axis in (0, 1)]

    assert_behaves_like(jit(function), function, noise(*shape, dtype=np.int32))


def test_large_arrays_are_updated_in_place():
    assert_writes_like(jit(normalise), normalise, whole(70_001, 30))
    assert_writes_like(jit(add_product), add_product, whole(1100, 900), whole(1100, 700), whole(700, 900))


def test_only_fastmath_allows_tf32():
    a, b = single(512, 512), single(512, 512, seed=1)
    true = a.astype(np.float64) @ b
    exact, fast = (np.linalg.norm(jit(np.matmul, fastmath=flag)(a, b) - true) for flag in (False, True))
    assert exact < 1e-6 * np.linalg.norm(true) and fast < 1e-3 * np.linalg.norm(true)


def test_offsets_past_four_gibibytes_are_reached():
    x = np.arange(70_000).astype(np.uint8)
    table = jit(lambda x: x[:, None] ^ x)(ng.to_device(x))
    assert_same(jit(lambda table: table[-1] + 0)(table).to_numpy(), x[-1] ^ x)


def test_a_second_process_compiles_nothing(tmp_path):
    script = """if True:
        import sys, numpy as np, nbgraph as ng
        from nbgraph.backends.cache import counts
        print(ng.jit(lambda x: (x + 1).sum(), device="cuda")(np.eye(20)), counts["compiled"], "numba" in sys.modules)
    """
    environment = {**os.environ, "NBGRAPH_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    cold, warm = (subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) for _ in range(2))
    assert cold.split()[::2] == ["420.0", "True"] and warm.split() == ["420.0", "0", "False"]


def doubled_and_itself(x):
    return x * 2, x


def test_cupy_shares_memory_both_ways():
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(single(30, 20))[::-2, 1:].T
    result, itself = jit(doubled_and_itself)(x)
    assert itself.address == x.data.ptr
    for theirs in cupy.asarray(result), cupy.from_dlpack(result):
        assert theirs.data.ptr == result.address and (theirs == x * 2).all()
    with pytest.raises(ng.DeviceError, match="device='cuda'"):
        ng.jit(doubled_and_itself)(x)


def test_torch_shares_memory_both_ways():
    torch = pytest.importorskip("torch")
    x = torch.randn(30, 20, device="cuda")[::2, 1:].T
    result, itself = jit(doubled_and_itself)(x)
    assert itself.address == x.data_ptr()
    for theirs in torch.as_tensor(result, device="cuda"), torch.from_dlpack(result):
        assert theirs.data_ptr() == result.address and torch.equal(theirs, x * 2)
    for refused in x.bfloat16(), x.clone().requires_grad_(), x.cpu():
        with pytest.raises(ng.Error):
            jit(doubled_and_itself)(refused)


def test_jax_shares_memory_both_ways():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.asarray(single(30, 20)) + 1
    result, itself = jit(doubled_and_itself)(x)
    theirs = jnp.from_dlpack(result)
    assert (itself.address, result.address) == (x.unsafe_buffer_pointer(), theirs.unsafe_buffer_pointer())
    assert (theirs == x * 2).all()
    with pytest.raises(ng.ReadOnlyError):
        jit(normalise)(x)


def test_numba_shares_memory_both_ways():
    from nbgraph.backends.cuda.numba_cuda import cuda

    x = cuda.to_device(single(30, 20))
    result, itself = jit(doubled_and_itself)(x)
    assert itself.address == x.__cuda_array_interface__["data"][0]
    assert_same(cuda.as_cuda_array(result).copy_to_host(), single(30, 20) * 2)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_side_stream_is_waited_for_and_waits_in_turn(library):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    compiled, side, x = jit(lambda x: x + 1), cupy.cuda.Stream(non_blocking=True), torch.zeros(1000, device="cuda")
    theirs = x if library == "torch" else cupy.asarray(x)
    compiled(theirs), compiled(theirs), x.fill_(0), torch.cuda.synchronize()
    with side, torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(1)
        after_their_write = compiled(theirs)
        with torch.cuda.stream(torch.cuda.default_stream()):
            torch.cuda._sleep(SLOW_CYCLES)
        before_their_write = compiled(theirs)
        x.fill_(5)
    assert (after_their_write.to_numpy() == 2).all() and (before_their_write.to_numpy() == 2).all()


def test_a_consumer_on_a_side_stream_waits_for_the_result():
    torch = pytest.importorskip("torch")
    compiled, x = jit(lambda x: x + 1), torch.zeros(1000, device="cuda")
    compiled(x), compiled(x), x.clone(), x.fill_(7), torch.cuda.synchronize()
    torch.cuda._sleep(SLOW_CYCLES)
    result = compiled(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert (torch.from_dlpack(result).cpu() == 8).all()
