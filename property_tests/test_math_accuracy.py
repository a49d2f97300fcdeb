"""The vector math library against higher precision, and against NumPy on special values.

Run as a script, it draws many more arguments and prints the table of docs/accuracy.md.
"""

import ctypes
import functools
import itertools
import math
import sys
from collections.abc import Callable

import mpmath  # type: ignore[import-untyped]
import numpy as np
import pytest
from numpy.typing import ArrayLike

from nbgraph.backends.cpu.ir import F32, F64, I64, Module, Pointer
from nbgraph.backends.cpu.math import FUNCTIONS
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import Library, object_code

ULP_BOUND = 4
BINARY = ("atan2", "hypot", "pow")
FAST_MATH = ("reassoc", "contract", "arcp", "nsz")
HOST = host_target()
TARGETS = {"host": HOST} | ({"baseline": Target(HOST.triple, "x86-64", "")} if HOST.is_x86 else {})
LONG_DOUBLE_IS_LONGER = np.finfo(np.longdouble).nmant > 60

each_function = pytest.mark.parametrize("name", FUNCTIONS)
each_dtype = pytest.mark.parametrize("dtype", [F32, F64], ids=str)
each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=list(TARGETS))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Kernel:
    """One function in a loop over arrays."""

    def __init__(self, name: str, dtype: np.dtype, target: Target, lanes: int, flags: tuple[str, ...] = ()) -> None:
        module = Module(target)
        code, (count, result, *sources) = module.function("kernel", None, I64, Pointer, Pointer, Pointer, exported=True)
        with code.loop(0, count, lanes) as index, code.relaxed(*flags):
            offset = index * dtype.itemsize
            operands = [(source + offset).load(dtype, lanes) for source in sources[: 1 + (name in BINARY)]]
            (result + offset).store(FUNCTIONS[name](*operands))
        code.finish()
        self.dtype, self.lanes = dtype, lanes
        self.library = Library(object_code(str(module.ir), target), ("kernel",))
        self.entry = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)(self.library.address("kernel"))

    def __call__(self, *operands: np.ndarray) -> np.ndarray:
        count = len(operands[0])
        padded = [np.pad(operand.astype(self.dtype), (0, -count % self.lanes)) for operand in operands]
        result = np.empty_like(padded[0])
        self.entry(len(result), result.ctypes.data, padded[0].ctypes.data, padded[-1].ctypes.data)
        return result[:count]


@functools.cache
def kernel(name: str, dtype: np.dtype, target: Target) -> Kernel:
    return Kernel(name, dtype, target, target.vector_bytes // dtype.itemsize)


def numpy_function(name: str) -> Callable[..., np.ndarray]:
    """NumPy has no error functions, so those are the C library's, in float64."""
    if name in ("erf", "erfc"):
        return lambda x: np.vectorize(getattr(math, name), otypes=[F64])(x).astype(x.dtype)
    function: Callable[..., np.ndarray] = getattr(np, name)
    return function


def true_values(name: str, *operands: np.ndarray) -> np.ndarray:
    if operands[0].dtype == F32:
        return numpy_function(name)(*(operand.astype(F64) for operand in operands))
    if name in ("erf", "erfc"):
        with mpmath.workprec(80):
            values = [getattr(mpmath, name)(x) for x in np.clip(operands[0], -30, 30).tolist()]
            return np.array([mpmath.nstr(value, 22) for value in values], np.longdouble)
    return numpy_function(name)(*(operand.astype(np.longdouble) for operand in operands))


def ulp_errors(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Distances in the spacing of floats at the true value. Infinity counts as the float after the largest."""
    info = np.finfo(found.dtype)
    beyond = np.ldexp(true.dtype.type(1), info.maxexp)
    found, true = np.clip(found.astype(true.dtype), -beyond, beyond), np.clip(true, -beyond, beyond)
    exponent = np.frexp(np.clip(abs(true), info.smallest_normal, info.max))[1]
    errors = np.ldexp(abs(found - true), info.nmant + 1 - exponent)
    return np.where(np.isnan(found) & np.isnan(true), 0, np.where(np.isnan(errors), np.inf, errors))


def any_finite(random: np.random.Generator, dtype: np.dtype, count: int) -> np.ndarray:
    """Every bit pattern is as likely as any other, so every exponent is too."""
    values = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    return np.where(np.isfinite(values), values, 1)


def unary_arguments(name: str, dtype: np.dtype, random: np.random.Generator, count: int) -> np.ndarray:
    info = np.finfo(dtype)

    def spread(low: float, high: float) -> np.ndarray:
        return np.asarray(random.choice([-1, 1], count) * np.exp2(random.uniform(low, high, count)))

    edges = np.array([info.maxexp, info.maxexp + 1, info.minexp, info.minexp - info.nmant])
    edges = np.concatenate([edges, edges * math.log(2), np.sqrt(abs(edges) * math.log(2))])
    groups = [
        any_finite(random, dtype, count),
        random.uniform(-1, 1, count),
        random.uniform(-6, 6, count),
        spread(-12, 11),
        spread(-60, 60),
        spread(-info.nmant, 0) + random.choice([-1, 1], count),
        spread(info.minexp - info.nmant, info.minexp + 2),
        spread(info.maxexp - 4, info.maxexp - 0.001),
        random.choice(edges, count) + spread(-10, 4),
    ]
    if name in ("sin", "cos", "tan"):
        groups.append(np.rint(spread(0, 45)).astype(np.longdouble) * np.arccos(np.longdouble(0)))
        groups.append(nearest_to_multiples_of_half_pi(dtype))
    return np.concatenate(groups, dtype=dtype)


@functools.cache
def nearest_to_multiples_of_half_pi(dtype: np.dtype) -> np.ndarray:
    """For each exponent, the float whose reduction cancels most: the last convergent of a continued fraction."""
    info, found = np.finfo(dtype), []
    with mpmath.workprec(1400):
        two_over_pi = int(mpmath.ldexp(2 / mpmath.pi, 1300))
    for exponent in range(-info.nmant, info.maxexp - info.nmant):
        whole = 1 << (1300 - exponent)
        part, before, best = two_over_pi % whole, 0, 1
        while (following := whole // part * best + before) < 2 ** (info.nmant + 1):
            whole, part, before, best = part, whole % part, best, following
        found.append(math.ldexp(best, exponent))
    return np.array(found, dtype)


def arguments(name: str, dtype: np.dtype, count: int, seed: int = 0) -> list[np.ndarray]:
    """Ordinary arguments, and those where a method changes, cancels, overflows or underflows."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    x = unary_arguments(name, dtype, random, count)
    if name not in BINARY:
        return [x]
    if name == "pow":
        results = random.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, len(x))
        in_range = np.nan_to_num((results / np.log2(abs(x))).astype(dtype))
        pairs = [(abs(x), in_range), (x, np.rint(in_range)), (x, random.uniform(-4, 4, len(x)))]
    else:
        pairs = [(x, x * random.uniform(-1, 1, len(x))), (x * random.uniform(-1, 1, len(x)), x)]
    pairs.append((x, random.permutation(x)))
    return [np.concatenate(side).astype(dtype) for side in zip(*pairs, strict=True)]


@functools.lru_cache(maxsize=4)
def sample(name: str, dtype: np.dtype, seed: int = 0) -> tuple[list[np.ndarray], np.ndarray]:
    slow_reference = name in ("erf", "erfc") and dtype == F64
    operands = arguments(name, dtype, 400 if slow_reference else 2000 if name in BINARY else 8000, seed)
    return operands, true_values(name, *operands)


def special_values(dtype: np.dtype) -> np.ndarray:
    info = np.finfo(dtype)
    no_fraction = 2.0**info.nmant
    values = [0, 0.5, 1, 1.5, 2, 3, no_fraction / 2 + 0.5, no_fraction + 1, 2 * no_fraction - 1, 2 * no_fraction + 2]
    positive = np.array([*values, 2.0**64, info.smallest_subnormal, info.smallest_normal, info.max, np.inf], dtype)
    bits = np.array(np.nan, dtype).view(f"u{dtype.itemsize}")
    nans = (bits | np.array([0, 1, 0x155, 0xFFF], bits.dtype)).view(dtype)  # a payload must not leak into an exponent
    return np.concatenate([positive, nans, -positive, -nans])


def special_arguments(name: str, dtype: np.dtype) -> list[np.ndarray]:
    return [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * (1 + (name in BINARY)))]


def assert_same_bits(found: np.ndarray, expected: np.ndarray, *operands: np.ndarray) -> None:
    """Any NaN will do for a NaN."""
    same = (found == expected) & (np.signbit(found) == np.signbit(expected)) | np.isnan(found) & np.isnan(expected)
    assert same.all(), np.column_stack([*operands, found, expected])[~same][:8]


@each_target
@each_dtype
@each_function
def test_error_is_within_the_bound(name: str, dtype: np.dtype, target: Target) -> None:
    if dtype == F64 and not LONG_DOUBLE_IS_LONGER:
        pytest.skip("the reference needs a long double with more precision than float64")
    operands, true = sample(name, dtype)
    errors = ulp_errors(kernel(name, dtype, target)(*operands), true)
    assert errors.max() <= ULP_BOUND, [operand[errors.argmax()] for operand in operands]


@each_target
@each_dtype
@each_function
def test_special_values_give_the_bits_of_numpy(name: str, dtype: np.dtype, target: Target) -> None:
    operands = special_arguments(name, dtype)
    found, expected = kernel(name, dtype, target)(*operands), numpy_function(name)(*operands)
    special = np.any([(values == 0) | ~np.isfinite(values) for values in (*operands, expected)], axis=0)
    assert_same_bits(found[special], expected[special], *(operand[special] for operand in operands))
    np.testing.assert_array_max_ulp(found[~special], expected[~special], ULP_BOUND)


@each_dtype
@each_function
def test_result_depends_on_no_other_lane_and_no_fast_math_flag(name: str, dtype: np.dtype) -> None:
    sides = zip(arguments(name, dtype, 500), special_arguments(name, dtype), strict=True)
    operands = [np.concatenate(side) for side in sides]
    alone = Kernel(name, dtype, HOST, lanes=1)(*operands)
    assert_same_bits(kernel(name, dtype, HOST)(*operands), alone, *operands)
    order = np.random.default_rng(1).permutation(len(alone))
    mixed = [operand[order] for operand in operands]
    wide = Kernel(name, dtype, HOST, 4 * HOST.vector_bytes // dtype.itemsize, FAST_MATH)
    assert_same_bits(wide(*mixed), alone[order], *mixed)


@each_target
@each_dtype
def test_powers_that_a_float_holds_are_exact(dtype: np.dtype, target: Target) -> None:
    power, info = kernel("pow", dtype, target), np.finfo(dtype)
    x = any_finite(np.random.default_rng(2), dtype, 20_000)
    assert_same_bits(power(x, np.ones_like(x)), x, x)
    assert_same_bits(power(x, np.zeros_like(x)), np.ones_like(x), x)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same_bits(power(np.full(len(exponents), 2), exponents), np.ldexp(dtype.type(1), exponents), exponents)
    cases: list[tuple[float, float, float]]
    cases = [(b, e, b**e) for b in range(-300, 300) for e in range(54) if abs(b**e) <= 2 ** (info.nmant + 1)]
    cases += [(b * b, 0.5, b) for b in range(4000)]
    base, exponent, expected = np.array(cases, dtype).T
    assert_same_bits(power(base, exponent), expected, base, exponent)


@each_target
@each_dtype
def test_familiar_values_are_exact(dtype: np.dtype, target: Target) -> None:
    info = np.finfo(dtype)
    exponents, integers = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-255, 256)
    decades = np.arange(-37, 39) if dtype == F32 else np.arange(-307, 309)
    cases: dict[str, tuple[list[ArrayLike], ArrayLike]] = {
        "exp2": ([exponents], np.ldexp(1.0, exponents)),
        "log2": ([np.ldexp(1.0, exponents)], exponents),
        "log10": ([[float(f"1e{decade}") for decade in decades]], decades),
        "cbrt": ([integers**3], integers),
        "hypot": ([3 * integers, 4 * integers], 5 * abs(integers)),
        "sin": ([[math.pi / 2, -math.pi / 2]], [1, -1]),
        "cos": ([[math.pi, 2 * math.pi]], [-1, 1]),
        "asin": ([[1, -1]], [math.pi / 2, -math.pi / 2]),
        "acos": ([[0, -1]], [math.pi / 2, math.pi]),
        "atan": ([[1, -1]], [math.pi / 4, -math.pi / 4]),
    }
    for name, (values, expected) in cases.items():
        operands = [np.array(operand, dtype) for operand in values]
        assert_same_bits(kernel(name, dtype, target)(*operands), np.array(expected, dtype), *operands)


@each_target
@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_never_pass_one(name: str, dtype: np.dtype, target: Target) -> None:
    assert abs(kernel(name, dtype, target)(np.linspace(-25, 25, 400_001))).max() <= 1


@pytest.mark.parametrize(
    "target",
    [
        Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+fma"),
        Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    ],
    ids=["avx512", "neon"],
)
def test_every_function_compiles_for_other_processors(target: Target) -> None:
    module = Module(target)
    for name, dtype in itertools.product(FUNCTIONS, (F32, F64)):
        kind = (dtype, target.vector_bytes // dtype.itemsize)
        code, operands = module.function(f"{name}_{dtype}", kind, *[kind] * (1 + (name in BINARY)), exported=True)
        code.finish(FUNCTIONS[name](*operands))
    assert object_code(str(module.ir), target)


def print_worst_errors(rounds: int) -> None:
    for name in FUNCTIONS:
        worst = dict.fromkeys(itertools.product((F32, F64), TARGETS.values()), 0.0)
        for seed, (dtype, target) in itertools.product(range(rounds), list(worst)):
            operands, true = sample(name, dtype, seed)
            errors = ulp_errors(kernel(name, dtype, target)(*operands), true)
            worst[dtype, target] = max(worst[dtype, target], float(errors.max()))
        print(f"| `{name}` |", " | ".join(f"{error:.2f}" for error in worst.values()), "|", flush=True)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        print_worst_errors(rounds=int(sys.argv[1]) if len(sys.argv) > 1 else 30)
