import pickle

import numpy as np
import pytest

from nbgraph.backends.cpu.native.library import native_library
from nbgraph.backends.cpu.native.recycling import SMALLEST_BLOCK, STALE_AFTER, block_bytes
from tests.backends.cpu.native.kernels import entry_with, record, result

MIB = 2**20


@pytest.fixture(autouse=True)
def stock():
    stock = native_library().stock
    limit = stock.limit
    stock.clear()
    yield stock
    stock.limit = limit
    stock.clear()


def allocate(nbytes):
    return entry_with().run(record(results=[result(nbytes, dtype="uint8")], returns="single"), ())


def test_only_large_results_are_leased():
    small, large = allocate(SMALLEST_BLOCK - 1), allocate(SMALLEST_BLOCK)
    assert small.flags.owndata
    assert type(large.base).__name__ == "Lease"
    assert large.ctypes.data % 64 == 0


def test_a_block_is_at_most_an_eighth_too_large():
    for nbytes in (SMALLEST_BLOCK, SMALLEST_BLOCK + 1, MIB - 1, 1_234_567, 2**40 + 1):
        assert nbytes <= block_bytes(nbytes) <= nbytes * 9 // 8


@pytest.mark.parametrize("nbytes", [SMALLEST_BLOCK, 32 * MIB, 256 * MIB])
def test_a_dropped_result_is_reused(stock, nbytes):
    stock.limit = 256 * MIB
    address = allocate(nbytes).ctypes.data
    assert stock.nbytes == nbytes
    again = allocate(nbytes)
    assert (again.ctypes.data, stock.nbytes) == (address, 0)


@pytest.mark.parametrize("view_of", [lambda a: a[5:][::2], memoryview, lambda a: np.frombuffer(a.base, "uint8")])
def test_a_view_keeps_its_memory_from_being_reused(stock, view_of):
    first = allocate(MIB)
    first.fill(1)
    view = view_of(first)
    del first
    second = allocate(MIB)
    second.fill(2)
    assert np.all(np.asarray(view) == 1)
    assert stock.nbytes == 0
    del view
    assert stock.nbytes == MIB


def test_the_oldest_blocks_leave_a_full_stock(stock):
    stock.limit = 5 * MIB
    for size in (1, 2, 3):
        allocate(size * MIB)
    assert stock.nbytes == 5 * MIB
    kept = [allocate(MIB)]
    assert stock.nbytes == 5 * MIB
    kept.append(allocate(2 * MIB))
    assert stock.nbytes == 3 * MIB


def test_blocks_that_have_long_been_passed_over_go_when_another_is_allocated(stock):
    allocate(MIB)
    for _ in range(STALE_AFTER):
        allocate(2 * MIB)
    assert stock.nbytes == 3 * MIB
    allocate(4 * MIB)
    assert stock.nbytes == 6 * MIB


def test_a_block_beyond_the_limit_displaces_nothing(stock):
    stock.limit = 2 * MIB
    allocate(MIB)
    allocate(3 * MIB)
    assert stock.nbytes == MIB


def test_a_leased_result_behaves_like_any_array():
    array = allocate(MIB)
    array.flags.writeable = False
    array.flags.writeable = True
    array.fill(3)
    assert np.array_equal(pickle.loads(pickle.dumps(array)), array)
    with pytest.raises(TypeError):
        type(array.base)()
