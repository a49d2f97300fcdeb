"""Random programs that write do what NumPy does: to their results, and to every byte around their arguments."""

import contextlib
import dataclasses
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import nbgraph as ng
from nbgraph.frontend.handle import PlainArrayError
from nbgraph.schedule.versions import Versions
from nbgraph.transforms import writes
from property_tests.expressions import MisfitError
from property_tests.nest_interpreter import interpreting_nests
from property_tests.test_programs import guarded_arenas
from property_tests.writing_programs import BODIES, LARGE, SMALL, STRAIGHT, writing_programs
from tests.compare import interpreted, sharing

EXAMPLES = settings().max_examples
WITH_BODIES = STRAIGHT + BODIES * 2
DIFFERENTIABLE = [kind for kind in WITH_BODIES if kind != "while_loop"]


def assert_equal(got, want, label):
    """Bit for bit, but for the signs of zeros, which depend on the order of a sum."""
    assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape), label
    assert np.array_equal(got, want, equal_nan=True), f"{label}:\n{got}\nis not\n{want}"


@contextlib.contextmanager
def checking(program):
    """Half of the programs get the rewrite that is otherwise worth it only for large arrays."""
    worth_pieces = writes._WORTH_PIECES * (len(program.source) % 2)
    try:
        with np.errstate(all="ignore"), mock.patch.object(writes, "_WORTH_PIECES", worth_pieces):
            yield program.function()
    except PlainArrayError:  # an element of an array that is still plain is a NumPy scalar, and takes no traced index
        if "np.zeros" not in program.source and "np.ones" not in program.source:
            raise


def check_call(compiled, function, carving, indices):
    (our_buffer, ours), (their_buffer, theirs) = carving.arrays(), carving.arrays()
    got, want = compiled(*ours, *indices), function(*theirs, *indices)
    for field in their_buffer.dtype.names:
        assert_equal(our_buffer[field], their_buffer[field], f"the buffer of {carving}")
    for at, pair in enumerate(zip(got, want, strict=True)):
        assert_equal(*pair, f"result {at} for {carving}")
    assert sharing([*got, *ours]) == sharing([*want, *theirs]), f"memory is shared differently for {carving}"


def check_calls(program, **options):
    with checking(program) as function:
        compiled = ng.jit(function, **options)
        for carving, indices in program.calls:
            check_call(compiled, function, carving, indices)


def check_read_only(program, **options):
    """NumPy's side raises if the compiled function has written where it must not."""
    with checking(program) as function:
        compiled, (carving, indices) = ng.jit(function, **options), program.calls[0]
        compiled(*carving.arrays()[1], *indices)
        for at in range(len(carving.layouts)):
            frozen = dataclasses.replace(carving, read_only=at)
            try:
                check_call(compiled, function, frozen, indices)
            except ng.errors.ReadOnlyError:
                buffer, arrays = frozen.arrays()
                with pytest.raises(ValueError, match="read-only"):
                    compiled(*arrays, *indices)
                assert buffer.tobytes() == frozen.arrays()[0].tobytes()
                if "np.add.at" not in program.source:  # which NumPy lets write to a read-only array
                    with pytest.raises(ValueError, match="read-only"):
                        function(*arrays, *indices)


def states_until_an_error(function, carving, indices):
    """The buffer at each line that NumPy runs, or `None` if it raises no `IndexError`."""
    (buffer, arrays), states, before = carving.arrays(), [], sys.gettrace()

    def note(frame, event, _):
        states.append(buffer.copy())
        return note if frame.f_code.co_filename == function.__code__.co_filename else None

    sys.settrace(note)
    try:
        function(*arrays, *indices)
    except IndexError:
        return np.stack(states)
    except MisfitError:
        pass
    finally:
        sys.settrace(before)


def check_bad_indices(program, **options):
    """The error comes if NumPy's does. Each element then has a value that NumPy gave it, and the next call works."""
    with checking(program) as function:
        compiled, (carving, indices) = ng.jit(function, **options), program.calls[0]
        for at, index in enumerate(indices):
            bad = [*indices[:at], index + (1000 if at % 2 else -1000), *indices[at + 1 :]]
            if f"< {program.parameters[at - len(indices)]}," in program.source:  # it is a number of turns too
                continue
            if (states := states_until_an_error(function, carving, bad)) is not None:
                buffer, arrays = carving.arrays()
                with pytest.raises(IndexError):
                    compiled(*arrays, *bad)
                for field in buffer.dtype.names:
                    assert ((states[field] == buffer[field]) | np.isnan(buffer[field])).any(0).all()
        check_call(compiled, function, carving, indices)


def check_gradients(program, **options):
    """The reverse sweep reads versions that later writes have replaced, and writes to one version twice."""
    with checking(program) as function:
        (carving, indices), count = program.calls[0], len(program.calls[0][0].layouts)

        def loss(*arguments):
            return sum((x * x).sum() for x in (*function(*arguments), *arguments[:count]))

        gradient = ng.value_and_grad(loss, tuple(range(max(count - 1, 1))), **options)
        value, want = interpreted(gradient, *carving.arrays()[1], *indices)
        if all(np.abs(x).max(initial=0) < 2**40 for x in (value, *want)):
            got_value, got = gradient(*carving.arrays()[1], *indices)
            for at, pair in enumerate(zip((got_value, *got), (value, *want), strict=True)):
                assert_equal(*pair, f"result {at}")


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@pytest.mark.parametrize("kinds", [STRAIGHT, WITH_BODIES], ids=["straight", "with bodies"])
def test_scheduled_nests_write_what_numpy_writes(opt_level, kinds):
    @settings(max_examples=EXAMPLES // (2 if opt_level == 2 else 8) // (1 if kinds is STRAIGHT else 2))
    @given(program=writing_programs(6 + opt_level, SMALL, kinds))
    def check(program):
        with interpreting_nests():
            check_calls(program, opt_level=opt_level)

    check()


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@settings(max_examples=EXAMPLES // 25)
@given(program=writing_programs(4, LARGE, STRAIGHT + BODIES))
def test_machine_code_writes_what_numpy_writes(opt_level, program):
    with guarded_arenas():
        check_calls(dataclasses.replace(program, calls=program.calls[:2]), opt_level=opt_level, threads=3)


@settings(max_examples=EXAMPLES // 8)
@given(program=writing_programs(4, SMALL, STRAIGHT))
def test_a_read_only_argument_is_refused_only_if_it_is_written_to(program):
    with interpreting_nests():
        check_read_only(program)


@settings(max_examples=EXAMPLES // 8)
@given(program=writing_programs(5, SMALL, WITH_BODIES))
def test_an_index_out_of_range_raises_and_reaches_no_other_memory(program):
    with interpreting_nests():
        check_bad_indices(program)


@settings(max_examples=EXAMPLES // 5)
@given(program=writing_programs(5, SMALL, DIFFERENTIABLE, ["float64"]))
def test_scheduled_gradients_equal_the_reference_interpreter(program):
    with interpreting_nests():
        check_gradients(program)


@settings(max_examples=EXAMPLES // 25)
@given(program=writing_programs(3, SMALL, DIFFERENTIABLE, ["float64"]))
def test_compiled_gradients_equal_the_reference_interpreter(program):
    with guarded_arenas():
        check_gradients(program)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: np.add(x, x.T, out=x),
        lambda x, at: np.add(x[1:], x[:-1], out=x[1:]),
        lambda x, at: x.__setitem__(at, x[:2, ::-1]),
    ],
)
def test_the_interpreter_notices_a_kernel_whose_rows_depend_on_each_other(write):
    with interpreting_nests(), mock.patch.object(Versions, "allow_inlining", return_value=True):
        compiled = ng.jit(write)
        with pytest.raises(AssertionError, match="unsafe overwrite"):
            compiled(np.ones((4, 4)), np.array([1, 0]))
