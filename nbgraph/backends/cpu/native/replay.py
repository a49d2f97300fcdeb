"""The loop that walks a recording's steps."""

from typing import NoReturn

from nbgraph.backends.cpu.ir import BOOL, I32, Code, Pointer, Variable, Vector, select
from nbgraph.backends.cpu.native.cpython import Object, Objects, call_with_integer, new_tuple
from nbgraph.backends.cpu.native.routines import Flag, Routine
from nbgraph.backends.cpu.native.stacks import Stack
from nbgraph.backends.cpu.native.structs import Integer, Link, Struct
from nbgraph.backends.cpu.native.tables import JumpRow, Operation, RecordingRow, StepRow
from nbgraph.backends.cpu.native.threads import run_in_parallel, run_tasks
from nbgraph.errors import InternalError

_PATIENCE = 1 << 30
"""About 25 ms. Beside a busy thread, each look for a signal waits 5 ms for the GIL."""

_POLL = 1 << 32  # no kernel's status, which has 32 bits


class Cursor(Struct):
    """Where a replay stands. Each operation sets `step` to its successor, which need not be the next row."""

    step = Link(StepRow)
    patience = Integer()  # the work that loops may do before Python gets to handle signals


def kernel_failed(status: int) -> NoReturn:
    raise InternalError(f"a kernel stopped with status {status}")


@Routine
def _run_segment(code: Code, stack: Stack, cursor: Cursor, bases: Pointer) -> Vector:
    """Go on to the next step that needs Python and give 0, or stop early and give `_POLL` or a kernel's status."""
    stack.enter()
    position: Variable[Pointer] = Variable(cursor.step)
    status = Variable(code.word(0))
    with code.forever() as segment:
        step = StepRow.of(position.value)
        with code.branch(step.operation == Operation.KERNEL, likely=True) as (kernel, other):
            with kernel:
                with code.branch(step.threads > 1) as (shared, alone):
                    with shared:
                        status.value = run_in_parallel(code, step, bases)
                    with alone:
                        status.value = run_tasks(code, step, bases, 0, step.tasks)
                position.value = step.nth(1)
            with other:
                segment.leave_if(step.operation >= Operation.HOST)
                jump, position.value = JumpRow.of(step), step.nth(1)
                with code.when(((bases.pointer(jump.base) + jump.offset)[0] == 0) == (jump.if_zero != 0)):
                    position.value = step.nth(jump.distance)
                    cursor.patience -= jump.work
                    status.value = select(cursor.patience < 0, code.word(_POLL), 0)
        segment.leave_if(status.value != 0)
    cursor.step = StepRow.of(position.value)
    return status.value


def _run_segment_for(code: Code, recording: RecordingRow, stack: Stack, cursor: Cursor, bases: Pointer) -> Vector:
    """Beside a busy thread, getting the GIL back takes longer than a short recording does."""
    releases = (recording.releases_gil != 0) & (cursor.step.operation < Operation.HOST)
    thread_state = Variable(code.null)
    with code.when(releases):
        thread_state.value = code.call("PyEval_SaveThread", Pointer)
    status = _run_segment(code, stack, cursor, bases)
    with code.when(releases):
        code.call("PyEval_RestoreThread", None, thread_state.value)
    return status


@Routine
def replay(code: Code, recording: RecordingRow, bases: Pointer, owners: Objects, count: Vector) -> Flag:
    """Whether every step ran. If not, an exception is set."""
    cursor = Cursor.of(code.stack(Cursor.size))
    cursor.step = recording.steps
    owners_tuple, finished = Variable(code.null), Variable(code.constant(False, BOOL))
    with code.forever() as segments:
        cursor.patience = code.word(_PATIENCE)
        stack = Stack.lease(code)
        segments.leave_if(stack.is_null)
        status = _run_segment_for(code, recording, stack, cursor, bases)
        stack.give_back()
        with code.when((status != 0) & (status != _POLL), likely=False):
            call_with_integer(code, Object.known(code, "kernel_failed"), status)
            segments.leave()
        with code.branch(status == _POLL, likely=False) as (polling, arrived):
            with polling:
                segments.leave_if(code.call("PyErr_CheckSignals", I32) != 0)
                with code.when(~recording.poll.equals(Object.known(code, "None"))):
                    answer = recording.poll.call(code.null, 0)
                    segments.leave_if(answer.is_null)
                    answer.release()
            with arrived:
                step = cursor.step
                finished.value = step.operation == Operation.END
                segments.leave_if(finished.value)
                with code.when(owners_tuple.value.is_null):
                    owners_tuple.value = new_tuple(code, owners, count)
                    segments.leave_if(owners_tuple.value.is_null)
                ignored = step.function.call_with(Object.of(owners_tuple.value))
                segments.leave_if(ignored.is_null)
                ignored.release()
                cursor.step = step.nth(1)
    Object.of(owners_tuple.value).release()
    return finished.value
