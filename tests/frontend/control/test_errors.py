"""Bad input to a loop or a branch names its cause, and leaves the trace sound."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend import unrolling
from tests.compare import assert_compiles, interpreted, noise


def carrying(carry, change):
    return ng.scan(lambda c, _: (change(c), None), carry, length=2)


def keep(carry, x):
    return carry, x


@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        (lambda x: carrying(x, lambda c: c[1:]), ng.ShapeError, r"carry is float32\[4\] before.* float32\[3\] after"),
        (lambda x: carrying(0.0, lambda c: c + x), ng.ShapeError, r"a Python float before.* float32\[4\] after"),
        (
            lambda x: carrying({"w": (x, x)}, lambda c: {"w": (c["w"][0], c["w"][1] * np.float64(2))}),
            ng.DTypeError,
            r"carry\['w'\]\[1\] is float32\[4\] before a turn, but float64\[4\]",
        ),
        (lambda x: carrying(x[0].astype(int), lambda c: 0.5), ng.DTypeError, "a Python float after"),
        (lambda x: carrying((x, 1), lambda c: c[:1]), ng.ShapeError, r"\(float32\[4\], a Python int\).*structure"),
        (lambda x: carrying(None, lambda c: x), ng.UnsupportedError, "carry must be one from the start"),
        (lambda x: carrying(1j, lambda c: c * 2), ng.DTypeError, "complex128"),
        (lambda x: ng.while_loop(lambda c: c[0].sum() > 0, lambda c: None, (x,)), ng.ShapeError, "returns None"),
        (lambda x: ng.cond(x[0], lambda: x, lambda: x[1:]), ng.ShapeError, r"\[4\] from if_true.*\[3\] from if_false"),
        (lambda x: ng.cond(x[0], lambda: [x], lambda: [x > 0]), ng.DTypeError, r"result\[0\] is float32"),
        (lambda x: ng.cond(x[0], lambda: (x, x), lambda: x), ng.ShapeError, "one structure"),
        (lambda x: ng.cond(x[0], lambda: "a", lambda: "b"), ng.UnsupportedError, "'a', but if_false returns 'b'"),
        (lambda x: ng.cond(x[0], lambda: x, lambda: None), ng.UnsupportedError, "returns None"),
        (lambda x: x if x[0] else -x, ng.TraceError, r"ng\.cond.*ng\.while_loop"),
    ],
)
def test_what_a_trace_cannot_do_is_named(program, error, words):
    with pytest.raises(error, match=words) as caught:
        interpreted(program, noise(4, dtype=np.float32))
    assert caught.value.line.file == __file__


@pytest.mark.parametrize("run", [lambda program, x: program(x), interpreted], ids=["plain", "traced"])
@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        (lambda x: ng.scan(keep, 0, (x, x[1:])), ng.ShapeError, r"xs\[0\]: 4, xs\[1\]: 3"),
        (lambda x: ng.scan(keep, 0, x, 5), ng.ShapeError, "length: 5, xs: 4"),
        (lambda x: ng.scan(keep, 0), ng.ArgumentError, "xs or a length"),
        (lambda x: ng.scan(keep, 0, length=-1), ng.DomainError, "negative"),
        (lambda x: ng.scan(keep, 0, length=2.0), ng.DTypeError, "one integer"),
        (lambda x: ng.scan(keep, 0, [1, 2]), ng.ShapeError, r"xs\[0\] must be an array with an axis"),
        (lambda x: ng.scan(lambda c, _: c, x[:2], x), ng.ArgumentError, r"a pair \(carry, y\), not float64\[2\]"),
        (lambda x: ng.scan(lambda c, _: (c, "y"), 0, x), ng.UnsupportedError, "y is 'y'"),
        (lambda x: ng.scan(x, keep), ng.ArgumentError, "takes a function"),
        (lambda x: ng.while_loop(lambda c: c > 0, abs, x), ng.ShapeError, r"one truth value, not bool\[4\]"),
        (lambda x: ng.while_loop(lambda c: None, abs, x), ng.ArgumentError, "true or false, not None"),
        (lambda x: ng.cond(x > 0, abs, abs, x), ng.ShapeError, r"predicate must be one truth value"),
        (lambda x: ng.cond(x[0] > 0, x, -x), ng.ArgumentError, "takes a function"),
    ],
)
def test_a_bad_call_is_named_in_every_mode(run, program, error, words):
    with pytest.raises(error, match=words):
        run(program, noise(4))


def test_plain_ys_that_differ_in_shape_are_named():
    with pytest.raises(ng.ShapeError, match=r"float64\[3\] in the first step, but float64\[2\]"):
        ng.scan(lambda c, _: (c[1:], c), noise(3), length=2)


@pytest.mark.parametrize(
    "kept", [lambda x, c, i: c, lambda x, c, i: x * 2, lambda x, c, i: x[i, ...], lambda x, c, i: i + 1]
)
@pytest.mark.parametrize("use", [lambda leaked: leaked, lambda leaked: leaked + 1])
def test_a_value_that_leaks_from_a_body_is_refused(kept, use):
    leaked = []

    def program(x):
        ng.scan(lambda c, i: (leaked.append(kept(x, c, i)) or c * 2, None), x, range(2))
        return use(leaked[-1])

    with pytest.raises(ng.TraceError, match=r"made in the body of the scan at test_errors\.py"):
        ng.jit(program)(noise(3))


class Clock:
    def __init__(self):
        self.time = 0.0


@pytest.mark.parametrize("what", ["variable", "list", "dict", "Clock", "ndarray"])
def test_a_body_that_changes_the_functions_python_objects_is_refused(what):
    table = np.ones(2)

    def program(x):
        count, items, entries, clock, plain = 0, [], {"n": 0}, Clock(), table * 2

        def change():
            nonlocal count
            count += what == "variable"
            items.extend([1] * (what == "list"))
            entries["n"] += what == "dict"
            clock.time += what == "Clock"
            plain[0] += what == "ndarray"

        ng.cond(x[0] > 0, change, lambda: None)

    with pytest.raises(ng.TraceError, match=f"cond: the body changes a (plain )?{what} from outside"):
        interpreted(program, noise(3))


def test_an_error_that_the_function_catches_leaves_its_trace_sound():
    def failing(carry, _):
        raise KeyError

    def program(x):
        out = x * 1

        def step(carry, i):
            out[i] = carry
            try:
                ng.scan(failing, carry, length=1)
            except KeyError:
                out[i] += 1
            return carry * 2, None

        with pytest.raises(ng.ShapeError):
            ng.scan(keep, 0, (x, x[1:]))
        return ng.scan(step, x[0], range(3))[0], out

    assert_compiles(program, noise(4))


def test_the_writes_and_host_calls_of_a_failed_body_are_dropped():
    calls = []

    def program(x):
        def step(carry, _):
            x[0] = carry[0]
            ng.host_call(calls.append, (), carry)
            return carry[1:], None

        with pytest.raises(ng.ShapeError):
            ng.scan(step, x * 2, length=2)
        return x + 1

    x = np.ones(3)
    assert (ng.jit(program)(x).tolist(), x.tolist(), calls) == ([2] * 3, [1] * 3, [])


def relax(x):
    count = 0
    while count < 3:
        count += 1
        x = x * 0.5
    return x


def simulate(x):
    for _ in range(2):
        x = -x
    for step in range(1000):
        if step == 1:
            continue
        x = relax(x)
    return x


def test_a_trace_that_grows_too_long_names_the_loops_and_points_to_scan(monkeypatch):
    monkeypatch.setattr(unrolling, "MOST_OPERATORS", 100)
    with pytest.raises(ng.UnsupportedError, match=r"passed 100 operators.*ng\.scan") as caught:
        ng.jit(simulate)(noise(3))
    lines = [line.rpartition(": ")[2] for line in str(caught.value).splitlines()[1:]]
    assert lines == ["for step in range(1000):", "while count < 3:", "x = x * 0.5"]
    assert_compiles(relax, noise(3))
