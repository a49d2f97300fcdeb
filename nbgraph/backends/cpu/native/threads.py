"""The thread pool, which shares the tasks of one step between its caller and some workers.

Each thread has a *seat*, the caller the first. The caller deals every seat a contiguous share of the step's chunks,
so a thread meets the same memory in step after step, and then offers the step to the workers. Whoever finishes a
share goes on to the others'. So the caller needs no worker: it withdraws the offers that nobody has accepted, and
waits only for chunks that are under way.

    worker:  IDLE -> SLEEPING        OFFERED -> RUNNING -> IDLE
    caller:  IDLE or SLEEPING -> OFFERED -> IDLE
"""

import os
import signal
import time

import numpy as np

from nbgraph.backends.cpu.ir import I32, I64, Code, Pointer, Variable, Vector, minimum, select
from nbgraph.backends.cpu.native.frames import ALIGNMENT, aligned_bytes
from nbgraph.backends.cpu.native.routines import Flag, Routine
from nbgraph.backends.cpu.native.stacks import STACK_BYTES
from nbgraph.backends.cpu.native.structs import Integer, Link, Shared, Storage, Struct
from nbgraph.backends.cpu.native.tables import MOST_THREADS, StepRow

IDLE, OFFERED, RUNNING, SLEEPING = range(4)

_OPAQUE_BYTES = 128  # room for a mutex, a condition, thread attributes or a signal set on any system
_PAUSES_BETWEEN_CLOCKS = 32
_YIELD_AFTER_NANOSECONDS = 30_000  # by then the thread that is waited for may well be waiting for this core
_SLEEP_AFTER_NANOSECONDS = 200_000
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


class Seat(Struct):
    """An offer and a share lie on separate cache lines: the worker polls the one while others take from the other."""

    state = Shared()
    step = Link(StepRow)
    bases = Link(Pointer)
    threads = Integer()
    number = Integer()
    next_chunk = Shared(alignment=2 * ALIGNMENT)
    end_chunk = Integer()
    mutex = Storage(_OPAQUE_BYTES, alignment=2 * ALIGNMENT)
    condition = Storage(_OPAQUE_BYTES)


class Pool(Struct):
    """All zeros is a free pool with no workers. Whoever sets `taken` may write to the rest."""

    taken = Shared()
    workers = Integer()
    status = Shared()
    limit = Integer()  # on the threads of steps that have the default, or 0
    seats = Storage(MOST_THREADS * Seat.size, alignment=2 * ALIGNMENT)

    @classmethod
    def linked(cls, code: Code) -> "Pool":
        return cls.of(code.symbol("pool"))

    def seat(self, number: Vector | int) -> Seat:
        return Seat.of(self.seats).nth(number)


def new_pool() -> np.ndarray:
    """The memory of a pool, which starts afresh in a forked child. Workers use it until the process ends."""
    memory = aligned_bytes(Pool.size)
    memory.fill(0)
    os.register_at_fork(after_in_child=lambda: memory.fill(0))
    return memory


def run_tasks(code: Code, step: StepRow, bases: Pointer, first: Vector | int, last: Vector) -> Vector:
    status: Vector = code.call(step.kernel, I32, step.arguments, bases, code.word(first), last)
    return status.astype(I64)


@Routine
def _work(code: Code, step: StepRow, bases: Pointer, number: Vector, threads: Vector) -> None:
    """Do the share of seat `number`, and then what is left of the others."""
    pool = Pool.linked(code)
    with code.loop(number, number + threads) as turn:
        seat = pool.seat(turn % threads)
        with code.forever() as share:
            share.leave_if(seat.next_chunk.load() >= seat.end_chunk)  # a look leaves the cache line with its owner
            chunk = seat.next_chunk.add(1)
            share.leave_if(chunk >= seat.end_chunk)
            first = chunk * step.grain
            status = run_tasks(code, step, bases, first, minimum(first + step.grain, step.tasks))
            with code.when(status != 0, likely=False):
                pool.status.store(status)


def _nanoseconds(code: Code) -> Vector:
    now = code.stack_words(2)
    code.call("clock_gettime", I32, code.constant(time.CLOCK_MONOTONIC, I32), now)
    return now[0] * 10**9 + now[1]


@Routine
def _spin_while(code: Code, seat: Seat, state: Vector) -> Flag:
    """Whether the seat left `state` before it was time to sleep."""
    began = Variable(code.word(0))
    with code.forever() as spinning:
        with code.loop(0, _PAUSES_BETWEEN_CLOCKS):
            left = seat.state.load() != state
            code.finish_if(left, left)
            code.pause()
        now = _nanoseconds(code)
        with code.when(began.value == 0):
            began.value = now
        spinning.leave_if(now - began.value > _SLEEP_AFTER_NANOSECONDS)
        with code.when(now - began.value > _YIELD_AFTER_NANOSECONDS):
            code.call("sched_yield", I32)
    return seat.state.load() != state


def _sleep(code: Code, seat: Seat) -> None:
    code.call("pthread_mutex_lock", I32, seat.mutex)
    seat.state.replace(IDLE, SLEEPING)
    with code.forever() as sleeping:
        sleeping.leave_if(seat.state.load() != SLEEPING)
        code.call("pthread_cond_wait", I32, seat.condition, seat.mutex)
    code.call("pthread_mutex_unlock", I32, seat.mutex)


def _wake(code: Code, seat: Seat) -> None:
    """Passing through the mutex proves that the worker has either begun to wait or will see its new state."""
    code.call("pthread_mutex_lock", I32, seat.mutex)
    code.call("pthread_mutex_unlock", I32, seat.mutex)
    code.call("pthread_cond_signal", I32, seat.condition)


@Routine
def _worker(code: Code, seat: Seat) -> Pointer:
    """Never touches Python and is never joined, so it cannot hold up the interpreter's exit."""
    with code.forever():
        with code.when(~_spin_while(code, seat, code.word(IDLE))):
            _sleep(code, seat)
        with code.when(seat.state.replace(OFFERED, RUNNING)):
            _work(code, seat.step, seat.bases, seat.number, seat.threads)
            seat.state.store(IDLE)
    return code.null


@Routine
def _hire(code: Code, workers: Vector) -> None:
    """Bring the pool up to this many workers, or to as many as the system allows."""
    pool = Pool.linked(code)
    attributes, blocked, before = (code.stack(_OPAQUE_BYTES) for _ in range(3))
    set_mask = code.constant(signal.SIG_SETMASK, I32)
    code.call("pthread_attr_init", I32, attributes)
    code.call("pthread_attr_setstacksize", I32, attributes, code.word(STACK_BYTES))
    # A worker inherits this mask, which leaves Ctrl-C to Python's threads and a crash to `faulthandler`.
    code.call("sigfillset", I32, blocked)
    for fault in _FAULTS:
        code.call("sigdelset", I32, blocked, code.constant(fault, I32))
    code.call("pthread_sigmask", I32, set_mask, blocked, before)
    with code.forever() as hiring:
        hiring.leave_if(pool.workers >= workers)
        seat = pool.seat(pool.workers + 1)
        seat.number = pool.workers + 1
        code.call("pthread_mutex_init", I32, seat.mutex, code.null)
        code.call("pthread_cond_init", I32, seat.condition, code.null)
        error = code.call("pthread_create", I32, code.stack_words(1), attributes, _worker.address(code), seat)
        hiring.leave_if(error != 0)
        pool.workers += 1
    code.call("pthread_sigmask", I32, set_mask, before, code.null)
    code.call("pthread_attr_destroy", I32, attributes)


@Routine
def start_workers(code: Code, workers: Vector) -> None:
    """Hire ahead of need, which may have to wait for another caller's step to end."""
    pool = Pool.linked(code)
    with code.forever() as waiting:
        code.finish_if(pool.workers >= workers)
        waiting.leave_if(pool.taken.replace(False, True))
        code.call("sched_yield", I32)
    _hire(code, workers)
    pool.taken.store(False)


@Routine
def run_in_parallel(code: Code, step: StepRow, bases: Pointer) -> Vector:
    """Do all the tasks of a step, and give 0 or the status of one that failed."""
    pool = Pool.linked(code)
    with code.when(~pool.taken.replace(False, True)):
        code.finish(run_tasks(code, step, bases, 0, step.tasks))
    is_limited = (pool.limit != 0) & (step.has_default_threads != 0)
    wanted = select(is_limited, minimum(step.threads, pool.limit), step.threads)
    with code.when(pool.workers < wanted - 1, likely=False):
        _hire(code, wanted - 1)
    threads = minimum(wanted, pool.workers + 1)
    pool.status.store(0)
    with code.loop(0, threads) as number:
        seat = pool.seat(number)
        seat.next_chunk.store(step.chunks * number // threads)
        seat.end_chunk = step.chunks * (number + 1) // threads
    with code.loop(1, threads) as number:
        seat = pool.seat(number)
        seat.step, seat.bases, seat.threads = step, bases, threads
        with code.when(seat.state.exchange(OFFERED) == SLEEPING):
            _wake(code, seat)
    _work(code, step, bases, code.word(0), threads)
    with code.loop(1, threads) as number:
        seat = pool.seat(number)
        with code.when(~seat.state.replace(OFFERED, IDLE)):
            with code.forever() as waiting:
                waiting.leave_if(_spin_while(code, seat, code.word(RUNNING)))
    status = pool.status.load()
    pool.taken.store(False)
    return status
