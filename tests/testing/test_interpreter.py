"""The interpreter of nests notices what would only sometimes show in machine code."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.schedule.versions import Versions
from nbgraph.testing.interpreter import interpreting_nests, run_program


@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: np.add(x, x.T, out=x),
        lambda x, at: np.add(x[1:], x[:-1], out=x[1:]),
        lambda x, at: x.__setitem__(at, x[:2, ::-1]),
    ],
)
def test_it_notices_a_kernel_whose_rows_depend_on_each_other(write):
    with interpreting_nests(), mock.patch.object(Versions, "allow_inlining", return_value=True):
        compiled = ng.jit(write)
        with pytest.raises(AssertionError, match="unsafe overwrite"):
            compiled(np.ones((4, 4)), np.array([1, 0]))


def test_it_notices_an_access_that_leaves_its_memory():
    with interpreting_nests():
        program = ng.jit(lambda x: -x).compile(np.ones(4))._recording.program
    assert run_program(program, [np.ones(4)])[0].tolist() == [-1] * 4
    with pytest.raises(AssertionError, match="leaves its memory"):
        run_program(program, [np.ones(3)])


def test_it_notices_a_write_that_its_step_does_not_declare():
    with interpreting_nests():
        program = ng.jit(lambda x: -x).compile(np.ones(4))._recording.program
    steps = tuple(dataclasses.replace(step, outputs=()) for step in program.steps)
    with pytest.raises(AssertionError, match="does not declare"):
        run_program(dataclasses.replace(program, steps=steps), [np.ones(4)])
