"""How a loaded trace is called."""

import sys

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_same, assert_writes_like, noise
from tests.saving.files import reloaded
from tests.saving.samples import Pair

X, Y, M = noise(3), noise(3, seed=1), noise(4, 3)


@pytest.fixture
def saved(tmp_path):
    return lambda function, *positional, **keywords: reloaded(
        ng.jit(function).compile(*positional, **keywords), tmp_path
    )


def python_calls(function, *positional, **keywords):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function(*positional, **keywords)
    finally:
        sys.setprofile(None)
    return names


def scaled(x, y, scale=1.0, *, mode="minus"):
    return (x - y) * scale


def test_arguments_go_by_position_or_keyword_whichever_way_they_were_traced(saved):
    loaded = saved(scaled, X, scale=2.0, y=Y, mode="minus")
    assert loaded.inputs == {"x": ((3,), np.float64), "scale": ((), np.float64), "y": ((3,), np.float64)}
    for _ in range(2):
        assert_behaves_like(loaded, scaled, X, Y, 3.0)
        assert_behaves_like(loaded, scaled, y=X, x=X, scale=3.0)
        assert_behaves_like(loaded, scaled, y=Y, x=X, scale=3.0)
        assert_behaves_like(loaded, scaled, X, Y, scale=4, mode="minus")
        assert_same(loaded(X, Y, np.array(0.5)), (X - Y) * 0.5)


def test_a_call_like_an_earlier_one_runs_no_python(saved):
    loaded = saved(scaled, X, Y, 2.0)
    for x in (X, M[:3, 0]):
        loaded(x, y=Y, scale=2.0)
        assert python_calls(loaded, x, y=Y, scale=3.0) == []


@pytest.mark.parametrize(
    ("positional", "keywords", "error", "words"),
    [
        ((X,), {}, ng.ArgumentError, r"arguments \(x, y, scale, mode=...\). It was given 1 by position"),
        ((X, Y, 1.0, "minus"), {}, ng.ArgumentError, "given 4 by position"),
        ((X, Y, 1.0), {"x": X}, ng.ArgumentError, r"\['x'\] by name"),
        ((X, Y, 1.0), {"z": X}, ng.ArgumentError, r"\['z'\] by name"),
        ((X, Y[:2], 1.0), {}, ng.ShapeError, r"'y' of shape \(3,\), not \(2,\)"),
        ((X, 1.0, 1.0), {}, ng.ShapeError, r"'y' of shape \(3,\), not \(\)"),
        ((X.astype("f4"), Y, 1.0), {}, ng.DTypeError, r"'x' as float64\[3\], not float32\[3\]"),
        ((X, [1.0, 2.0, 3.0], 1.0), {}, ng.ArgumentError, "'y' as one array or value, but it is given as a list of 3"),
        ((X, None, 1.0), {}, ng.ArgumentError, "'y' takes an ndarray, not a NoneType"),
        ((X, np.ma.array(Y), 1.0), {}, ng.UnsupportedError, "MaskedArray"),
        ((X, Y, Y), {}, ng.ArgumentError, r"'scale' as a Python float, not an array of shape \(3,\)"),
        ((X, Y, 10**400), {}, ng.RangeError, "'scale'"),
        ((X, Y, 1.0), {"mode": "plus"}, ng.ArgumentError, "saved with mode = 'minus'"),
    ],
)
def test_a_call_that_does_not_fit_names_what_was_expected(positional, keywords, error, words, saved):
    loaded = saved(scaled, X, Y, 2.0, mode="minus")
    with pytest.raises(error, match=words):
        loaded(*positional, **keywords)
    assert_same(loaded(X, Y, 1.0), X - Y)


def test_nested_arguments_go_by_their_keys_or_by_flat_names(saved):
    def function(params, state):
        return {"out": params["w"] - params["b"] * state.second[0]}

    loaded, want = saved(function, {"w": X, "b": Y}, Pair(None, [2.0])), X - Y * 3.0
    assert list(loaded.inputs) == ["params.w", "params.b", "state.second.0"]
    assert_same(loaded({"b": Y, "w": X}, (None, (3.0,)))["out"], want)
    assert_same(loaded(**dict(zip(loaded.inputs, (X, Y, 3.0), strict=True)))["out"], want)
    with pytest.raises(
        ng.ArgumentError, match=r"'params' as a dict of \['w', 'b'\], but it is given as a dict of \['w'\]"
    ):
        loaded({"w": X}, Pair(None, [2.0]))


@pytest.mark.parametrize("by_keyword", [False, True])
def test_named_inputs_go_as_one_dict_or_by_keyword(by_keyword, saved):
    named = {"a/0": X, "b": Y}
    loaded = saved(lambda **x: x["a/0"] - x["b"], **named) if by_keyword else saved(lambda x: x["a/0"] - x["b"], named)
    assert list(loaded.inputs) == ["a/0", "b"]
    assert_same(loaded(named), X - Y)
    assert_same(loaded(**named), X - Y)


def test_numbers_stay_run_time_values_within_what_the_trace_assumed(saved):
    def function(x, step, count, at):
        for _ in range(count):
            x = x + 1 / step if step < 5 else x
        return x[at], count * step

    loaded = saved(function, X, 0.5, 2, 0)
    for _ in range(2):
        assert_behaves_like(loaded, function, X, -0.25, 2, -1)
        with pytest.raises(ng.ArgumentError, match=r"in which count == 2, and this one has step = 0\.5, count = 3"):
            loaded(X, 0.5, 3, 0)
        with pytest.raises(ng.ArgumentError, match="in which step < 5"):
            loaded(X, 6.0, 2, 0)
        with pytest.raises(ng.ArgumentError, match="in which at < 3"):
            loaded(X, 0.5, 2, 3)
        with pytest.raises(ZeroDivisionError, match=r"step = 0\.0"):
            loaded(X, 0.0, 2, 0)


STRIDED = [np.asfortranarray, lambda m: m[::-1, ::-1].copy()[::-1, ::-1], lambda m: np.repeat(m, 2, 1)[:, ::2]]


@pytest.mark.parametrize("relaid", STRIDED)
def test_arguments_of_other_strides_are_read_and_written(relaid, saved):
    def function(a, b):
        a[1:] += b[:-1]
        return a, (a * b).ravel()

    assert_writes_like(saved(function, M.copy(), M), function, lambda: (relaid(M.copy()), relaid(M * 2)))
    assert_writes_like(saved(function, relaid(M), relaid(M * 2)), function, lambda: (M.copy(), M * 2))


@pytest.mark.parametrize("relaid", [np.copy, *STRIDED])
def test_a_view_of_an_argument_is_one_at_any_strides(relaid, saved):
    def function(m, row):
        return m.T, m[1:, ::-2], m[row], m[:0], m[None, 2]

    assert_behaves_like(saved(function, M, 1), function, relaid(M), 2)
    assert_behaves_like(saved(function, relaid(M), 1), function, M, 2)


def test_a_view_that_other_strides_do_not_allow_has_the_right_elements(saved):
    assert_behaves_like(saved(np.ravel, M), np.ravel, np.asfortranarray(M))


def test_written_arguments_must_be_writeable_and_overlap_as_they_did(saved):
    def function(a, b):
        a += b

    memory = np.arange(8.0)
    apart, overlapping = saved(function, X.copy(), Y), saved(function, memory[:3], memory[1:4])
    apart(memory[:6:2], memory[1:7:2])
    overlapping(memory[4:7], memory[5:8])
    for loaded, arguments in [(apart, (memory[:3], memory[1:4])), (overlapping, (memory[:3], memory[2:5]))]:
        loaded(*((X.copy(), Y) if loaded is apart else (lambda x: (x[:3], x[1:]))(np.zeros(4))))
        with pytest.raises(ng.ArgumentError, match=r"must overlap exactly.*now \['a', 'b'\] do"):
            loaded(*arguments)
    with pytest.raises(ng.ReadOnlyError, match="writes to 'a'"):
        apart(ng.constant(X), Y)
    assert_same(memory, np.array([1.0, 1, 5, 3, 14, 11, 13, 7]))


def test_a_shape_that_follows_from_the_data_must_be_the_saved_one(saved):
    def function(x, total):
        total += 1
        return np.outer(x[x > 0], x)

    loaded, total = saved(function, np.array([1.0, -1, 2]), np.zeros(())), np.zeros(())
    assert_same(loaded(np.array([-1.0, 3, 2]), total), np.outer([3.0, 2], [-1, 3, 2]))
    with pytest.raises(ng.ShapeError, match="data that give 2, and these give 3"):
        loaded(np.ones(3), total)
    assert total == 1


def test_a_frozen_trace_keeps_to_its_strides(tmp_path):
    loaded = reloaded(ng.jit(lambda x: x * 2).compile(X), tmp_path, record_level=2)
    assert_same(loaded(X), X * 2)
    with pytest.raises(ng.ShapeError, match="frozen with 'x' of strides"):
        loaded(X[::-1])


def test_a_loaded_trace_reports_as_any_executable_does(saved):
    loaded = saved(scaled, X, Y)
    assert [step.kind for step in loaded.sequence] == ["kernel"] and "test_traces.py" in loaded.explain()
    assert "saved scaled" in loaded.to_html()
    assert_same(loaded.submit(X, Y).result(), X - Y)
