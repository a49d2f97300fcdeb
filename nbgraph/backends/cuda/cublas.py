"""The one routine of cuBLAS that we use."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_double, c_float, c_int64, c_size_t, c_void_p

from nbgraph.backends.cuda.memory import Pool
from nbgraph.backends.cuda.strategy.gemm import Gemm, Matrix
from nbgraph.errors import DeviceError

_DEFAULT_MATH, _TF32_MATH = 0, 3
_WORKSPACE_BYTES = 32 << 20
"""What NVIDIA recommends for Hopper. Without a workspace of ours, a captured call would allocate one in the graph."""


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"cuBLAS failed with status {status}. If the card's memory is nearly full, free some.")


class Cublas:
    """A handle. Make it and use it inside `with gpu:`, and make it outside a capture."""

    def __init__(self, memory: Pool) -> None:
        from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

        try:
            self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        except (DynamicLibNotFoundError, OSError) as error:
            raise DeviceError("Matrix products need cuBLAS. Install it with: pip install 'nbgraph[cuda]'") from error
        self._workspace, self._handle = memory.allocate(_WORKSPACE_BYTES), c_void_p()
        _check(self._library.cublasCreate_v2(byref(self._handle)))

    def gemm(self, gemm: Gemm, bases: Sequence[int], fastmath: bool, stream: int) -> None:
        library, handle, is_single = self._library, self._handle, gemm.dtype.itemsize == 4
        _check(library.cublasSetStream_v2(handle, c_void_p(stream)))  # which forgets the workspace
        _check(library.cublasSetWorkspace_v2(handle, c_void_p(self._workspace.address), c_size_t(_WORKSPACE_BYTES)))
        _check(library.cublasSetMathMode(handle, _TF32_MATH if fastmath else _DEFAULT_MATH))

        def located(matrix: Matrix) -> tuple[object, ...]:
            return c_void_p(bases[matrix.base] + matrix.offset), matrix.leading, c_int64(matrix.spacing)

        routine = library.cublasSgemmStridedBatched if is_single else library.cublasDgemmStridedBatched
        one, zero = (byref((c_float if is_single else c_double)(number)) for number in (1, 0))
        shape = int(gemm.a.is_transposed), int(gemm.b.is_transposed), gemm.m, gemm.n, gemm.k
        _check(routine(handle, *shape, one, *located(gemm.a), *located(gemm.b), zero, *located(gemm.c), gemm.batch))
