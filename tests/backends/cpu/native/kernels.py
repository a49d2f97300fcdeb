"""Small kernels, and short ways to record them."""

import functools

import numpy as np

from nbgraph.backends.cpu.ir import F64, I32, I64, Atomic, Module, Pointer
from nbgraph.backends.cpu.native import ArrayPattern, Entry, KernelCall, Recording, Result, Signature, Variant
from nbgraph.backends.cpu.target import host_target
from nbgraph.backends.cpu.toolchain import Library, object_code
from nbgraph.memory.layout import Layout

MISSED = "missed"


def _add(code, arguments, base, task):
    """`third[task] = first[task] + second[task]` in float64."""
    (base(2) + 8 * task).store((base(0) + 8 * task).load(F64) + (base(1) + 8 * task).load(F64))


def _copy(code, arguments, base, task):
    """Byte `task` of the first base goes to the second, after as many bytes as the third argument says."""
    (base(1) + arguments[2] + task).store((base(0) + task).load(np.dtype(np.uint8)))


def _count(code, arguments, base, task):
    Atomic(base(0) + 8 * task).add(1)


def _fail(code, arguments, base, task):
    """The task that the first argument names fails, with the second as its status."""
    code.finish_if(task == arguments[0], arguments[1].astype(I32))


def _meet(code, arguments, base, task):
    """Count an arrival in the first base, wait for as many as the third argument says, and sign the second base.

    After some ten seconds alone it fails, so that a missing thread cannot hang the tests.
    """
    arrivals = Atomic(base(0))
    arrivals.add(1)
    with code.loop(0, 50_000):
        with code.when(arrivals.load() < arguments[2]):
            code.call("usleep", I32, code.constant(100, I32))
    code.finish_if(arrivals.load() < arguments[2], code.constant(1, I32))
    base(1)[task] = code.call("pthread_self", I64)


def _use_stack(code, arguments, base, task):
    """Fill 900 KiB of stack, and then meet."""
    code.call("memset", Pointer, scratch := code.stack(900 * 1024), code.constant(1, I32), code.word(900 * 1024))
    code.call("write", I64, code.constant(-1, I32), scratch, code.word(0))  # or LLVM would drop the scratch
    _meet(code, arguments, base, task)


def _holds_gil(code, arguments, base, task):
    base(0)[task] = code.call("PyGILState_Check", I32).astype(I64)


_BODIES = {body.__name__[1:]: body for body in (_add, _copy, _count, _fail, _meet, _use_stack, _holds_gil)}


def _define(module, name):
    code, (arguments, bases, first, last) = module.function(name, I32, Pointer, Pointer, I64, I64, exported=True)
    with code.loop(first, last) as task:
        _BODIES[name](code, arguments, lambda index: bases.pointer(arguments[index]), task)
    code.finish(code.constant(0, I32))


@functools.cache
def _library():
    module = Module(host_target())
    for name in _BODIES:
        _define(module, name)
    return Library(object_code(str(module.ir), host_target()), tuple(_BODIES))


def kernel(name, *arguments, tasks=1, grain=None):
    return KernelCall(_library().address(name), arguments, tasks, grain or max(tasks, 1))


def result(*shape, dtype="float64"):
    return Result(Layout(shape, dtype=dtype))


def record(*steps, arena_bytes=0, held=(), results=(), returns="tuple", threads=1, releases_gil=False):
    return Recording(steps, arena_bytes, tuple(held), tuple(results), returns, threads, releases_gil, ())


def addition(size, grain=None, **options):
    """A recording of `a + b`."""
    step = kernel("add", 1, 2, 3, tasks=size, grain=grain)
    return record(step, results=[result(size)], returns="single", **options)


def like(array, writeable=False):
    return ArrayPattern(type(array), Layout.of(array), writeable)


def variant(recording, *patterns, keywords=(), prelude=None, **options):
    return Variant(Signature(patterns, keywords), prelude, recording, **options)


def echo(*patterns, **options):
    """A variant that returns its inputs."""
    return variant(record(returns=lambda owners: owners[1:]), *patterns, **options)


def entry_with(*variants, frames=None):
    entry = Entry(lambda *arguments, **keywords: MISSED, frames)
    for each in variants:
        entry.install(each)
    return entry
