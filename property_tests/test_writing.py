"""Random programs that write do what NumPy does: to their results, and to every byte around their arguments."""

import dataclasses
import inspect
import sys

import numpy as np
import pytest
from hypothesis import assume, given, settings

import nbgraph as ng
from nbgraph.testing import assert_matches_numpy, programs
from nbgraph.testing.interpreter import interpreting_nests
from nbgraph.testing.strategies import programs_of
from nbgraph.testing.trials import Trial
from nbgraph.testing.writer import Genre, MisfitError, Trait
from nbgraph.testing.writer.genre import LARGE

EXAMPLES = settings().max_examples
DIFFERENTIABLE = Genre(Trait.WRITES | Trait.BODIES | Trait.ROUNDING, ["float64"], statements=3)


def check(program, **changes):
    """Half of the programs get the rewrites that are otherwise worth it only for large arrays."""
    assume(Trial(as_if_large=len(program.source) % 2 == 0, **changes).run(program))


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@pytest.mark.parametrize("loops", [False, True], ids=["straight", "with bodies"])
def test_scheduled_nests_write_what_numpy_writes(opt_level, loops):
    @settings(max_examples=EXAMPLES // (2 if opt_level == 2 else 8) // (1 + loops))
    @given(program=programs(max_statements=6 + opt_level, loops=loops, calls=3))
    def check_all(program):
        check(program, is_interpreted=True, opt_level=opt_level)

    check_all()


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@settings(max_examples=EXAMPLES // 25)
@given(program=programs(max_statements=4, extents=LARGE, calls=2))
def test_machine_code_writes_what_numpy_writes(opt_level, program):
    check(program, opt_level=opt_level, threads=3)


@settings(max_examples=EXAMPLES // 8)
@given(program=programs(max_statements=4, loops=False))
def test_a_read_only_argument_is_refused_only_if_it_is_written_to(program):
    with interpreting_nests():
        compiled = ng.jit(program.function)
        compiled(*program.arguments())
        for at in positions(program, "a"):
            arguments = program.arguments()
            arguments[at].flags.writeable = False
            before = arguments[0].base.tobytes()
            try:
                compiled(*arguments)
            except ng.ReadOnlyError:
                assert arguments[0].base.tobytes() == before
                if ".at(" not in program.source:  # which NumPy lets write to a read-only array
                    with pytest.raises(ValueError, match="read-only"), np.errstate(all="ignore"):
                        program.function(*arguments)
            else:  # NumPy's side raises if the compiled function has written where it must not
                arguments = program.arguments()
                arguments[at].flags.writeable = False
                assert_matches_numpy(compiled, *arguments, rtol=0)


def positions(program, letter):
    """Of the arrays in one buffer with `a`, and of the indices with `i`."""
    return [at for at, name in enumerate(inspect.signature(program.function).parameters) if name[0] == letter]


def states_until_an_error(function, arguments):
    """The buffer at each line that NumPy runs, or `None` if it raises no `IndexError`."""
    states, before = [], sys.gettrace()

    def note(frame, event, _):
        states.append(arguments[0].base.copy())
        return note if frame.f_code.co_filename == function.__code__.co_filename else None

    sys.settrace(note)
    try:
        with np.errstate(all="ignore"):
            function(*arguments)
    except IndexError:
        return np.stack(states)
    except MisfitError:
        pass
    finally:
        sys.settrace(before)


@settings(max_examples=EXAMPLES // 8)
@given(program=programs(max_statements=5))
def test_an_index_out_of_range_raises_and_reaches_no_other_memory(program):
    """The error comes if NumPy's does. Each element then has a value that NumPy gave it, and the next call works."""

    def spoiled(at):
        arguments = program.arguments()
        arguments[at] = arguments[at] + (100_000 if at % 2 else -100_000)
        return arguments

    with interpreting_nests():
        compiled = ng.jit(program.function)
        for at in positions(program, "i"):
            if (states := states_until_an_error(program.function, spoiled(at))) is not None:
                with pytest.raises(IndexError):
                    compiled(*(arguments := spoiled(at)))
                memory = arguments[0].base
                for field in memory.dtype.names or [...]:
                    assert ((states[field] == memory[field]) | np.isnan(memory[field])).any(0).all()
        assert_matches_numpy(compiled, *program.arguments(), rtol=0)


@settings(max_examples=EXAMPLES // 5)
@given(program=programs_of(DIFFERENTIABLE))
def test_scheduled_gradients_equal_finite_differences(program):
    """The reverse sweep reads versions that later writes have replaced, and writes to one version twice."""
    check(program, is_interpreted=True, door="jit_gradient")


@settings(max_examples=EXAMPLES // 25)
@given(program=programs_of(dataclasses.replace(DIFFERENTIABLE, statements=2)))
def test_compiled_gradients_equal_finite_differences(program):
    check(program, door="jit_gradient")
