import numpy as np

import nbgraph as ng
from tests.compare import assert_behaves_like, noise


def names_in_loop(function, *arguments):
    compiled = ng.jit(function)
    assert_behaves_like(compiled, function, *arguments, exact=False)
    (loop,) = (step for step in compiled.compile(*arguments).sequence if step.kind == "loop")
    return [opr.name for step in loop.bodies[0] for opr in step.oprs]


def test_what_no_turn_changes_is_computed_before_the_loop():
    def iterate(x, w, rates):
        return ng.scan(lambda x, _: (np.tanh((w.T @ w) @ x) * np.exp(-rates), None), x, length=3)[0]

    names = names_in_loop(iterate, noise(9), noise(12, 9), noise(9))
    assert (names.count("matmul"), names.count("TANH"), names.count("EXP")) == (1, 1, 0)


def test_what_follows_from_a_row_or_from_an_array_that_a_turn_writes_stays_inside():
    def iterate(xs, rates):
        rates = rates.copy()

        def step(total, x):
            rates[0] += 1
            return total + np.exp(x) + np.sin(rates), None

        return ng.scan(step, np.zeros(9), xs)[0]

    assert {"EXP", "SIN"} <= set(names_in_loop(iterate, noise(4, 9), noise(9)))
