"""LLVM IR to object code, and object code to addresses in this process. Needs llvmlite, but not Numba.

llvmlite's lock does not survive Ctrl-C or a fork, so all of this is used behind a shield.
"""

import collections
import contextlib
import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi, newpassmanagers

from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.errors import InternalError
from nbgraph.shields import checkpoint

_MOST_THREADS = 8  # the one that writes the sources cannot keep more busy
_LIBRARIES_OF_A_LINKER = 256

_library_numbers = itertools.count()
_idle_machines: collections.defaultdict[Target, list[Any]] = collections.defaultdict(list)
_unused_trackers: list[Any] = []


def _new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=3, reloc="pic", codemodel="small", jit=True
    )


@contextlib.contextmanager
def _machine(target: Target) -> Iterator[Any]:
    """One that no other thread is using. They are kept because the first use of each builds its tables."""
    try:
        machine = _idle_machines[target].pop()
    except IndexError:
        machine = _new_machine(target)
    yield machine
    _idle_machines[target].append(machine)


def _unlocked(function: Any) -> Any:
    """A function of llvmlite's library, without the lock that llvmlite takes around every call.

    LLVM needs none between threads that share no context and no machine, and each of our modules has its own.
    """
    return getattr(function, "_cfn", function)


def _dispose(passes: Any) -> None:
    """llvmlite never frees a pass manager, since another of its base classes hides the method that would."""
    newpassmanagers.NewPassManager._dispose(passes)
    passes.detach()


def _optimised(source: str, target: Target, machine: Any) -> Any:
    """Our loops arrive vectorised and unrolled, and what is inlined is decided. So each function is simplified once.

    LLVM's whole pipeline takes more than twice as long, and gives the same loops.
    """
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = False
    new_builder = functools.partial(llvm.create_pass_builder, machine, tuning)  # a run leaves dead callbacks in its own
    across = llvm.create_new_module_pass_manager()
    across.add_always_inliner_pass()
    across.add_sroa_pass()
    across.add_ipsccp_pass()  # constant arguments move into their functions
    across.add_dead_arg_elimination_pass()
    across.run(module, new_builder())
    _dispose(across)
    for function in module.functions:
        if not function.is_declaration:
            builder = new_builder()
            passes = builder.getFunctionPassManager()
            _unlocked(ffi.lib.LLVMPY_RunNewFunctionPassManager)(passes, function, builder)
            _dispose(passes)
    return module


def _emitted(module: Any, machine: Any) -> bytes:
    with ffi.OutputString() as message:
        buffer = _unlocked(ffi.lib.LLVMPY_TargetMachineEmitToMemory)(machine, module, True, message)
        if not buffer:
            raise InternalError(f"LLVM cannot emit a module: {message}")
    code = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def object_code(source: str, target: Target) -> bytes:
    with _machine(target) as machine:
        return _emitted(_optimised(source, target, machine), machine)


def object_codes(sources: Iterable[str], target: Target, threads: int) -> Generator[bytes, None, None]:
    """That of each source. This thread draws them, while so many others compile. Closing it waits for those."""
    pool = ThreadPoolExecutor(min(threads, _MOST_THREADS), "nbgraph-compiler") if threads > 1 else None

    def started(source: str) -> Callable[[], bytes]:
        checkpoint()
        with contextlib.suppress(RuntimeError):  # Python is exiting, or may start no more threads
            if pool is not None:
                return pool.submit(object_code, source, target).result
        return functools.partial(object_code, source, target)

    try:
        for result in list(map(started, sources)) if pool else map(started, sources):
            checkpoint()
            yield result()
    finally:
        if pool is not None:
            pool.shutdown(cancel_futures=True)


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """One keeps 9 KB of every library that it has ever linked, so a new one takes over from time to time."""
    return llvm.create_lljit_compiler(_new_machine(host_target()))


class Library:
    """Object code, linked into this process for as long as this object lives.

    Each is a namespace of its own, so equal symbols in two of them never meet.
    """

    def __init__(
        self, code: bytes, exports: tuple[str, ...], imports: Mapping[str, int] = {}, calls: "Library | None" = None
    ) -> None:
        _unused_trackers.clear()
        self._calls = calls  # which must stay linked as long as this one
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        number = next(_library_numbers)
        self._tracker = builder.link(linker := _linker(number // _LIBRARIES_OF_A_LINKER), f"nbgraph{number}")
        self._tracker.linker = linker  # which must outlive it
        # It may die at any moment and on any thread, so the next link, which has a shield, frees its code.
        weakref.finalize(self, _unused_trackers.append, self._tracker).atexit = False

    def address(self, name: str) -> int:
        return int(self._tracker[name])
