"""The processor that kernels are compiled for, and what follows from it."""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from nbgraph.shields import shielded


@dataclass(frozen=True)
class Target:
    """An LLVM triple, processor name and feature string such as `+avx2,-avx512f`."""

    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self._features

    @functools.cached_property
    def _features(self) -> frozenset[str]:
        return frozenset(self.features.split(","))

    @functools.cached_property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @functools.cached_property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @functools.cached_property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @functools.cached_property
    def second_cache_bytes(self) -> int:
        """What a core with such vectors usually has at least."""
        return 1 << 20 if self.has("avx512f") else 512 << 10

    @functools.cached_property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.is_x86


@functools.cache
@shielded()
def host_target() -> Target:
    """This machine, unless `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` narrow it, as they do for Numba."""
    cpu = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
    detected = "" if cpu == "generic" else llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), cpu, os.environ.get("NUMBA_CPU_FEATURES", detected))
