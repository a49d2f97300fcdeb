"""What cannot be compiled raises an `ng.Error` that is NumPy's builtin too, and names the user's line."""

import math

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, noise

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
    (lambda x: x.tobytes(), AttributeError, "ndarray.tobytes is not supported"),
    (lambda x: setattr(x * 1, "shape", 0), AttributeError, r"Assigning to \.shape"),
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
