"""If, Loop and Scan are native steps wherever their shapes allow, and right in any case."""

import numpy as np
import pytest

import nbgraph as ng
from tests.onnx.models import assert_close, floats, kinds, loaded, only


def branching(if_true, if_false, **weights):
    branches = (
        f"then_branch = t () => (float[] a) {{ a = {if_true} }}, else_branch = e () => (float[] b) {{ b = {if_false} }}"
    )
    return loaded(f"(bool[1] p, float[n] x) => (float[m] y) {{ y = If(p) <{branches}> }}", **weights)


def test_one_trace_takes_either_branch():
    model, x = branching("Neg(x)", "Mul(x, w)", w=floats(3)), floats(3, seed=1)
    yes, no = ({"p": np.array([flag]), "x": x} for flag in (True, False))
    assert_close(only(model(yes)), -x)
    assert_close(only(model(no)), x * floats(3))
    assert model.compile(yes) is model.compile(no)
    assert "branch" in kinds(model.compile(yes))


def test_branches_may_differ_in_shape():
    model, x = branching("Neg(x)", "Concat<axis = 0>(x, x)"), floats(3)
    for flag in (True, False, True):
        assert_close(only(model(p=np.array([flag]), x=x)), -x if flag else np.tile(x, 2))


def test_a_branch_that_does_not_fit_fails_only_when_it_is_taken():
    model = branching("Neg(x)", "Add(x, w)", w=floats(2))
    assert_close(only(model(p=np.array([True]), x=floats(3))), -floats(3))
    with pytest.raises(ng.ShapeError, match="Add 'b'"):
        model(p=np.array([False]), x=floats(3))


def doubling(outputs, results, test):
    body = f"""b (int64 i, bool on, float[2] v) => (bool more, float[2] next{", float[2] v" * ("rows" in results)}) {{
        next = Add(v, v)  top = ReduceMax<keepdims = 0>(next)  more = {test}
    }}"""
    return loaded(
        f"(int64 n, float[2] x, float bound) => ({outputs}) {{ {results} = Loop(n, yes, x) <body = {body}> }}", yes=True
    )


def test_one_trace_of_a_loop_serves_every_count_and_condition():
    model, traces = doubling("float[2] y", "y", "Less(top, bound)"), set()
    for n, bound, factor in ((0, 99, 1), (-1, 99, 1), (3, 99, 8), (50, 99, 64), (50, 0, 2)):
        inputs = {"n": np.int64(n), "x": np.float32([1, 2]), "bound": np.float32(bound)}
        assert only(model(inputs)).tolist() == [factor, 2 * factor]
        traces.add(model.compile(inputs))
    assert len(traces) == 1
    assert "loop" in kinds(traces.pop())


@pytest.mark.parametrize(("test", "counts"), [("Less(top, bound)", (0, 3, 4)), ("Identity(on)", (0, 3, 6))])
def test_a_loop_stacks_as_many_rows_as_it_makes_turns(test, counts):
    model = doubling("float[2] y, float[?, 2] rows", "y, rows", test)
    for n, count in zip((0, 3, 6), counts, strict=True):
        inputs = {"n": np.int64(n), "x": np.float32([1, 2]), "bound": np.float32(20)}
        every = 2 ** np.arange(count + 1, dtype=np.float32)[:, None] * inputs["x"]
        assert_close(model(inputs)["rows"], every[:-1])
        assert_close(model(inputs)["y"], every[-1])
    assert "loop" in kinds(model.compile(inputs))


GROWING = """(int64 n, float[1] x) => (float[m] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool on, float[k] v) => (bool on, float[l] next) {
        next = Concat<axis = 0>(v, x)
    }>
}"""


def test_a_carry_may_grow():
    model = loaded(GROWING)
    assert [only(model(n=np.int64(n), x=np.float32([7]))).tolist() for n in (2, 0, 1)] == [[7, 7, 7], [7], [7, 7]]


def test_a_loop_that_is_written_out_has_a_limit():
    with pytest.raises(ng.UnsupportedError, match="its shapes change from turn to turn"):
        loaded(GROWING)(n=np.int64(10**9), x=floats(1))


def test_a_branch_in_a_loop_reads_the_turn_and_the_outermost_graph():
    text = """(float[5] x) => (float y) {
        y = Loop(five, "", zero) <body = b (int64 i, bool on, float total) => (bool on, float next) {
            item = Gather(x, i)  positive = Greater(item, zero)
            next = If(positive) <
                then_branch = t () => (float a) { a = Add(total, item) }, else_branch = e () => (float total) {}
            >
        }>
    }"""
    model, x = loaded(text, five=5, zero=np.float32(0)), np.float32([1, -2, 4, -8, 16])
    assert only(model(x=x)) == 21
    assert "loop" in kinds(model.compile(x=x))


def test_a_scan_goes_along_any_axis_in_either_direction():
    text = """(float[2] first, float[2, 4] x) => (float[2] last, float[2, 4] sums) {
        last, sums = Scan(first, x) <
            num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[2] total, float[2] column) => (float[2] next, float[2] next) { next = Add(total, column) }
        >
    }"""
    model, inputs = loaded(text), {"first": floats(2), "x": floats(2, 4)}
    sums = floats(2)[:, None] + floats(2, 4)[:, ::-1].cumsum(1)[:, ::-1]
    assert_close(model(inputs)["sums"], sums)
    assert_close(model(inputs)["last"], sums[:, 0])
    assert "loop" in kinds(model.compile(inputs))
