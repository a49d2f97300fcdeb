"""The benchmark's judge accepts other roundings and nothing else."""

import numpy as np
import pytest

from bench.check import wrong_answers
from bench.workloads import normal, softmax

(ROWS,) = ARGUMENTS = normal(np.float32, (8, 50))()


def with_first(array, value):
    array.flat[0] = value
    return array


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_another_order_of_rounding_is_right(dtype):
    rows = ROWS.astype(dtype)
    powers = np.exp(rows)
    assert wrong_answers(softmax, [rows], powers * (1 / powers[:, ::-1].sum(axis=1, keepdims=True))) == []


def test_being_more_accurate_than_numpy_is_right():
    assert wrong_answers(lambda xp, x: (x + 1e4) - 1e4, ARGUMENTS, ROWS) == []


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda answer: with_first(answer, answer.flat[0] + 1e-5), "off by"),
        (lambda answer: with_first(answer, np.nan), "NaNs"),
        (lambda answer: answer.astype(np.float64), "float64"),
        (lambda answer: answer[None], "(1, 8, 50)"),
        (lambda answer: (answer,), "a tuple of 1"),
    ],
)
def test_a_spoiled_answer_is_wrong(spoil, complaint):
    (fault,) = wrong_answers(softmax, ARGUMENTS, spoil(softmax(np, ROWS)))
    assert complaint in fault


def test_single_precision_work_is_wrong_for_a_double_precision_result():
    assert wrong_answers(softmax, [ROWS.astype(np.float64)], softmax(np, ROWS).astype(np.float64))


def test_infinities_must_be_numpys():
    def masked(xp, x):
        return xp.where(x > 0, x, -np.inf)

    assert wrong_answers(masked, ARGUMENTS, masked(np, ROWS)) == []
    assert wrong_answers(masked, ARGUMENTS, np.where(ROWS > 0, ROWS, np.inf))


def test_integers_must_be_equal_and_scalars_stay_scalars():
    def summary(xp, x):
        return xp.argmax(x, axis=1), xp.sum(x)

    places, total = summary(np, ROWS)
    assert wrong_answers(summary, ARGUMENTS, (places, total)) == []
    assert wrong_answers(summary, ARGUMENTS, (with_first(places, -1), np.asarray(total))) == [
        "result 0: 1 of 8 elements differ from NumPy's",
        "result 1: an array of float32 with shape (), where NumPy gives a float32",
    ]
