"""What cannot be compiled raises an `ng.Error` that is NumPy's builtin too, and names the user's line."""

import math

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, noise, traced

TABLE = np.arange(4.0)
TABLES = {"ramp": TABLE}

REFUSALS = [
    (lambda x: x + x.T, ValueError, r"add: shapes \(3, 4\) and \(4, 3\) do not broadcast.*reshape"),
    (lambda x: np.where(x.T > 0, x, 0), ValueError, r"where: shapes \(4, 3\), \(3, 4\) and \(\)"),
    (lambda x: x @ x, ValueError, r"matmul: shapes \(3, 4\) and \(3, 4\).*Transpose"),
    (lambda x: x @ 2, ValueError, r"matmul.*use \*"),
    (lambda x: x[:, None] @ x[:2, :, None], ValueError, r"matmul of \(3, 1, 4\) and \(2, 4, 1\)"),
    (lambda x: x.reshape(5, -1), ValueError, r"reshape: shape \(3, 4\) has 12 elements.*Choose"),
    (lambda x: x.reshape(-1, -1), ValueError, "Only one extent"),
    (lambda x: x.reshape(2.0, 6), TypeError, "reshape: a shape must be made of integers"),
    (lambda x: x.transpose(0), ValueError, "transpose: axes"),
    (lambda x: x.squeeze(0), ValueError, "must have extent 1"),
    (lambda x: np.broadcast_to(x, (4, 4)), ValueError, r"broadcast_to: shape \(3, 4\)"),
    (lambda x: np.concatenate([x, x.T]), ValueError, r"concatenate: shapes \(3, 4\) and \(4, 3\)"),
    (lambda x: np.concatenate([x, x[0]]), ValueError, r"concatenate: shapes \(3, 4\) and \(4,\)"),
    (lambda x: np.concatenate([x, x], dtype=int), TypeError, "concatenate.*astype"),
    (lambda x: np.stack([x, x.T]), ValueError, "stack.*use concatenate"),
    (lambda x: np.split(x, 2), ValueError, "2 equal parts"),
    (lambda x: np.roll(x, (1, 2, 3), (0, 1)), ValueError, "equally long"),
    (lambda x: np.moveaxis(x, (0, 1), 0), ValueError, "equally many"),
    (lambda x: np.diff(x, -1), ValueError, "diff: n must not be negative"),
    (lambda x: np.diff(x, (1, 2)), TypeError, "diff: n must be one integer"),
    (lambda x: np.full_like(x[0], x), ValueError, "full_like"),
    (lambda x: x + [[1], [1, 2]], ValueError, "add.*same length"),  # noqa: RUF005
    (lambda x: np.pad(x, 1, "mean", stat_length=-2), ValueError, "stat_length must not be negative"),
    (lambda x: np.pad(x, (0, 1), "maximum", stat_length=0), ValueError, "is empty"),
    (lambda x: np.insert(x.astype("u1"), 1, -1), OverflowError, "insert.*cannot be stored as uint8"),
    (lambda x: np.concatenate([x.astype("u1"), 1.5], None, dtype="u1"), TypeError, "concatenate.*astype"),
    (lambda x: np.clip(x, 0, 1, min=0.5), ValueError, "in one way"),
    (lambda x: np.where(x, None, None), TypeError, "where: an operand is a NoneType"),
    (lambda x: np.histogram(x, 2, (1, 2, 3)), ValueError, "a range is a pair"),
    (lambda x: x.copy("Z"), ValueError, "order must be"),
    (lambda x: x.sum(2), np.exceptions.AxisError, r"sum: axis 2 is out of bounds for shape \(3, 4\)"),
    (lambda x: x.sum((0, -2)), ValueError, "twice"),
    (lambda x: x.argmax((0, 1)), TypeError, "argmax: axis must be one integer"),
    (lambda x: x[:0].max(0), ValueError, r"max: shape \(0, 4\) is empty"),
    (lambda x: x[3], IndexError, r"index 3 is out of bounds for axis 0 of shape \(3, 4\)"),
    (lambda x: x[0, 0, 0], IndexError, "too many"),
    (lambda x: x[0.5], IndexError, "must be an integer"),
    (lambda x: x[::0], ValueError, "step cannot be zero"),
    (lambda x: x[(1, 2) :], TypeError, "one integer"),
    (lambda x: x.astype("int8") + 300, OverflowError, "add.*300 is out of bounds for int8.*astype"),
    (lambda x: x.astype(int) ** -1, ValueError, "negative integer powers"),
    (lambda x: x << 1, TypeError, r"left_shift\(float64\[3, 4\], int\)"),
    (lambda x: -(x > 0), TypeError, r"negative\(bool\[3, 4\]\)"),
    (lambda x: x.astype("float16"), TypeError, "astype: dtype float16 is not supported"),
    (lambda x: x.astype("nonsense"), TypeError, "astype.*nonsense"),
    (lambda x: x.astype(int, casting="safe"), TypeError, "does not allow float64"),
    (lambda x: x.astype(int, casting="nonsense"), TypeError, "casting='nonsense'"),
    (lambda x: np.sqrt(x.astype("int8")), TypeError, r"sqrt\(int8\[3, 4\]\): dtype float16"),
    (lambda x: x * 1j, TypeError, "multiply: dtype complex128"),
    (lambda x: x + "a", TypeError, "add: an operand is a str"),
    (lambda x: x + np.ma.array(TABLE), TypeError, "MaskedArray"),
    (lambda x: np.fft.fft(x), TypeError, r"numpy.fft.fft\(float64\[3, 4\]\) cannot be compiled.*host_call"),
    (lambda x: np.quantile(x, 0.5, weights=x), TypeError, "'weights'.*supports only"),
    (lambda x: np.add.reduceat(x, [0, 1]), TypeError, "ufunc add.reduceat.*host_call"),
    (lambda x: np.linalg.eig(x), TypeError, "linalg.eig.*host_call"),
    (lambda x: np.add(x, x, signature="dd->d"), TypeError, "does not support signature="),
    (lambda x: np.add(x, x > 0, casting="no"), TypeError, "add.*casting"),
    (lambda x: np.subtract.reduce(x, None), ValueError, "one axis at most"),
    (lambda x: np.subtract.reduce(x[:0]), ValueError, "empty along axis 0.*initial="),
    (lambda x: np.cumulative_sum(x), ValueError, "cumulative_sum takes one axis"),
    (lambda x: x.max(where=x > 0), ValueError, "max: where= needs.*initial="),
    (lambda x: x.sum(where=x), TypeError, "sum: where= must be made of bools"),
    (lambda x: x[:1].sum(where=x > 0), ValueError, r"sum: where= of shape \(3, 4\)"),
    (lambda x: x.var(ddof=1, correction=1), ValueError, "two names for one number"),
    (lambda x: np.average(x, weights=x[0]), TypeError, "average: weights of shape"),
    (lambda x: np.cov(x[None]), ValueError, "cov.*more than two axes"),
    (lambda x: x[:, :3].__imatmul__(x[0, :3]), ValueError, "matmul: a result of shape"),
    (lambda x: np.vecdot(x, x[:, :1]), ValueError, "vecdot.*do not fit"),
    (lambda x: np.tensordot(x, x, 1), ValueError, "tensordot.*do not fit"),
    (lambda x: np.cross(x, x), ValueError, "cross: "),
    (lambda x: np.einsum("ij,jk", x, x), ValueError, "einsum.*axes of one label differ"),
    (lambda x: np.einsum("ii", x), ValueError, "einsum.*equal letters"),
    (lambda x: np.einsum("ijk", x), ValueError, "einsum.*do not name the axes"),
    (lambda x: np.einsum("i..", x), ValueError, "einsum.*no subscripts"),
    (lambda x: np.einsum("...j->j", x), ValueError, "einsum: the result's subscripts"),
    (lambda x: np.linalg.inv(x), np.linalg.LinAlgError, "linalg.inv: the last two axes"),
    (lambda x: np.linalg.solve(x[:, :3], x[0]), ValueError, "linalg.solve.*equally many rows"),
    (lambda x: np.linalg.norm(x, 3), ValueError, "no norm of order 3"),
    (lambda x: np.linalg.qr(x, "raw"), TypeError, "linalg.qr.*'raw'"),
    (lambda x: np.sort(x, kind="wrong"), ValueError, "sort: "),
    (lambda x: np.partition(x, 4), ValueError, "partition: kth"),
    (lambda x: np.percentile(x, 101), ValueError, "percentile: "),
    (lambda x: np.pad(x, -1), ValueError, "pad: pad_width"),
    (lambda x: np.pad(x[:0], 1, "edge"), ValueError, "pad: axis 0.*is empty"),
    (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), TypeError, "pad with mode.*host_call"),
    (lambda x: np.delete(x, 12), IndexError, "delete: "),
    (lambda x: np.delete(x, x.argmax()), TypeError, "delete: .*depends on the data"),
    (lambda x: np.block([x, [x]]), ValueError, "block.*equally deep"),
    (lambda x: np.gradient(x[:1]), ValueError, "gradient.*at least 2"),
    (lambda x: np.interp(x, x[0], x[:, 0]), ValueError, "interp.*one length"),
    (lambda x: np.select([x], [x]), TypeError, "select.*bools"),
    (lambda x: x.T.reshape(-1, copy=False), ValueError, "copy=False"),
    (lambda x: x.diagonal().fill(0), ValueError, "read-only"),
    (lambda x: np.shares_memory(x, TABLE), TypeError, "shares_memory.*differ between calls"),
    (lambda x: x.view("i8"), TypeError, "view.*its own dtype"),
    (lambda x: x.flags.writeable, AttributeError, "flags.writeable"),
    (lambda x: x.item(), ValueError, r"item\(\).*one element"),
    (lambda x: x.tobytes(), AttributeError, "ndarray.tobytes is not supported"),
    (lambda x: setattr(x * 1, "shape", (12,)), AttributeError, r"Assigning to \.shape.*reshape"),
    (lambda x: np.exp(x[0], out=TABLE), TypeError, "into a plain array"),
    (lambda x: TABLE.__setitem__(0, x[0, 0]), TypeError, "into a plain array"),
    (lambda x: TABLE.__setitem__(..., x[0]), TypeError, "into a plain array"),
    (lambda x: x if x.sum() > 0 else -x, TypeError, r"`if`.*traced bool\[\].*np.where"),
    (lambda x: math.exp(x.sum()), TypeError, "np.exp, not math.exp"),
    (lambda x: range(x.argmax()), TypeError, "Pass it in as a Python int"),
    (lambda x: 1 in x, TypeError, "`in`"),
    (lambda x: len(x.sum()), TypeError, "no length"),
    (lambda x: np.array([x.sum(), x]), ValueError, r"array: a list has items of shapes \(\), \(3, 4\)"),
    (lambda x: TABLES["ramp"][x.argmax()], TypeError, r"np.asarray\(table\)\[index\] or np.take"),
]


@pytest.mark.parametrize(("function", "builtin", "message"), REFUSALS, ids=[entry[2] for entry in REFUSALS])
def test_a_refusal_says_what_and_where(function, builtin, message):
    with pytest.raises(ng.Error, match=message) as caught:
        ng.jit(function)(noise(3, 4))
    assert isinstance(caught.value, builtin)
    assert f"{__file__}:{function.__code__.co_firstlineno}" in str(caught.value)


def test_the_next_call_works_after_a_refusal():
    add = ng.jit(lambda a, b: a + b)
    with pytest.raises(ng.ShapeError):
        add(noise(3), noise(4))
    assert_same(add(noise(4), noise(4)), 2 * noise(4))


def test_a_negative_integer_exponent_is_found_while_running():
    power, base = ng.jit(lambda a, b: a**b), np.arange(3)
    with pytest.raises(ng.DomainError, match="negative integer powers"):
        power(base, np.array([1, -1, 2]))
    assert_same(power(base, base), base**base)


FOUND_WHILE_RUNNING = [
    (np.linalg.inv, np.eye(2), np.ones((2, 2)), np.linalg.LinAlgError, "linalg.inv: Singular"),
    (np.nanargmax, [np.nan, 1.0], [np.nan, np.nan], ValueError, "all-NaN"),
    (lambda w: np.average([1, 2], weights=w), [1, 1], [1, -1], ZeroDivisionError, "sum to zero"),
    (lambda bins: np.digitize(1, bins), [0, 1, 2], [0, 2, 1], ValueError, "monotonic"),
    (lambda q: np.quantile(TABLE, q), [1.0], [1.5], ValueError, "between 0 and 1"),
    (np.power.reduce, [-2, 3], [2, -3], ValueError, "negative integer powers"),
]


@pytest.mark.parametrize(("function", "good", "bad", "builtin", "message"), FOUND_WHILE_RUNNING)
def test_bad_data_raises_numpys_error_and_the_next_call_works(function, good, bad, builtin, message):
    compiled = ng.jit(lambda x: function(x))
    with pytest.raises(builtin, match=message) as caught:
        compiled(np.array(bad))
    assert isinstance(caught.value, ng.Error)
    assert_same(compiled(np.array(good)), function(np.array(good)))


@pytest.mark.parametrize("name", [name for name in dir(np.ndarray) if not name.startswith("_")])
def test_an_attribute_of_arrays_is_there_or_is_refused_by_name(name):
    try:
        traced(lambda x: getattr(x, name) is None, noise(3, 4))
    except ng.UnsupportedError as error:
        assert f"ndarray.{name} is not supported" in str(error)
