"""The instructions of `loops.numbers.Machine`, as source. Numba widens integers, so each result is cast back."""

import numpy as np

from nbgraph.backends.cuda.emit.code import Code
from nbgraph.loops import scalars
from nbgraph.loops.numbers import BOOL, INT64, Number, where
from nbgraph.loops.reductions import State

_INT32: np.dtype = np.dtype(np.int32)

_COMPARISONS = {"less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}", "not_equal": "{} != {}"}
_LOGIC = {"and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "invert": "~{}"}
_ARITHMETIC = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "-{}"}
_ON_BOOLS = {**_LOGIC, "less": "~{} & {}", "less_equal": "~{} | {}", "equal": "~({} ^ {})", "not_equal": "{} ^ {}"}
_ON_INTEGERS = {**_LOGIC, **_ARITHMETIC, "shift_left": "{} << {}", "shift_right": "{} >> {}"}
_ON_FLOATS = {**_ARITHMETIC, "divide": "{} / {}"}

_REINTERPRETED = {
    "float32": "int_as_float",
    "float64": "longlong_as_double",
    "int32": "float_as_int",
    "int64": "double_as_longlong",
}

ATOMICS = {"add": "add", "maximum": "max", "minimum": "min", "fmax": "max", "fmin": "min"}
ATOMICS |= {f"bitwise_{name}": name for name in ("and", "or", "xor")}
"""PTX's operation for each scalar function."""

_ROUNDED = {"add": "add_rn({}, {})", "subtract": "add_rn({}, -{})", "multiply": "mul_rn({}, {})"}
"""NVVM and ptxas contract plain operators into FMAs, but never an operation that states its rounding."""


def type_name(dtype: np.dtype) -> str:
    return "bool_" if dtype == BOOL else dtype.name


class SourceMachine:
    """A value is the name of a variable that is assigned once."""

    def __init__(self, code: Code, fastmath: bool) -> None:
        self.code, self.fastmath = code, fastmath

    def number(self, expression: str, dtype: np.dtype) -> Number:
        return Number(self, self.code.let(expression), dtype)

    def constant(self, value: float, dtype: np.dtype) -> str:
        """A literal with no type would be a float64 or an int64, and would take the arithmetic with it."""
        return self.code.let(f"{type_name(dtype)}({dtype.type(value).item()!r})")

    def instruction(self, name: str, dtype: np.dtype, operands: tuple[Number, ...]) -> str:
        first, names = operands[0], [operand.raw for operand in operands]
        if name == "cast":
            expression = self._cast(first, dtype)
        elif name == "reinterpret":
            expression = f"{_REINTERPRETED[dtype.name]}({first.raw})"
        elif name == "where":
            expression = self._select(dtype, *names)
        elif first.kind == "b":
            expression = _ON_BOOLS[name].format(*names)
        elif name in _COMPARISONS:
            expression = _COMPARISONS[name].format(*names)
        elif first.kind == "f":
            expression = self._on_floats(name, dtype, names)
        elif name == "quotient":
            expression = self._quotient(*operands).raw
        elif name == "gcd":
            expression = self._gcd(*operands).raw
        elif name == "integer_power":
            expression = self._power(*operands).raw
        else:
            expression = f"{dtype.name}({_ON_INTEGERS[name].format(*names)})"
        return self.code.let(expression)

    def _on_floats(self, name: str, dtype: np.dtype, names: list[str]) -> str:
        is_single = dtype.itemsize == 4
        if name in _ROUNDED and not self.fastmath:
            return ("f" if is_single else "d") + _ROUNDED[name].format(*names)
        if name in _ON_FLOATS:
            return _ON_FLOATS[name].format(*names)
        return f"{name}{'f' if is_single else ''}({', '.join(names)})"

    @staticmethod
    def _cast(value: Number, dtype: np.dtype) -> str:
        """Floats reach narrow and unsigned integers by way of signed ones, as on the CPU, so -1.0 gives 255."""
        if dtype == BOOL:
            return str((value != 0).raw)
        if value.kind != "f" or dtype.kind == "f":
            return f"{dtype.name}({value.raw})"
        by_way_of = "int" if dtype.itemsize < 4 or dtype == _INT32 else "ull" if dtype == np.uint64 else "ll"
        return f"{dtype.name}({'float' if value.dtype.itemsize == 4 else 'double'}2{by_way_of}_rz({value.raw}))"

    @staticmethod
    def _select(dtype: np.dtype, condition: str, if_true: str, if_false: str) -> str:
        """Without a branch. `selp` takes nothing narrower than 16 bits."""
        if dtype == BOOL:
            return f"({condition} & {if_true}) | (~{condition} & {if_false})"
        if dtype.itemsize == 1:
            return f"{dtype.name}(cuda.selp({condition}, int16({if_true}), int16({if_false})))"
        return f"cuda.selp({condition}, {if_true}, {if_false})"

    def _quotient(self, a: Number, b: Number) -> Number:
        floor = self.number(f"{a.dtype.name}({a.raw} // {b.raw})", a.dtype)
        return floor if a.kind == "u" else where((floor < 0) & (floor * b != a), floor + 1, floor)

    def _power(self, base: Number, exponent: Number) -> Number:
        variables = Variables(self, (base.like(1), base, exponent))
        with self.code.block(f"while {variables.names[-1]} != {exponent.like(0).raw}"):
            result, square, bits = variables.read()
            result = where((bits & 1) != 0, result * square, result)
            variables.write((result, square * square, bits.apply("shift_right", 1)))
        return variables.read()[0]

    def _gcd(self, a: Number, b: Number) -> Number:
        variables = Variables(self, (a, b))
        with self.code.block(f"while {variables.names[-1]} != {b.like(0).raw}"):
            last, rest = variables.read()
            variables.write((rest, last - self._quotient(last, rest) * rest))
        return variables.read()[0]

    def combine_at(self, address: str, function: str, value: Number) -> None:
        """Atomically. No instruction gives the extreme of two floats, so that is tried until no one has come between.

        An extreme only moves one way, so if it would not change an element that was read too early, it never would.
        """
        code, word = self.code, np.dtype(f"i{value.dtype.itemsize}")
        if value.kind != "f" or function == "add":
            code.line(f"atomic_{ATOMICS[function]}({address}, {value.raw})")
            return
        latest = Variables(self, (self.number(f"load({address}, {word.name}, 1)[0]", word),))
        with code.block("while True"):
            (old,) = latest.read()
            extreme = scalars.evaluate(function, value.dtype, [old.apply("reinterpret", dtype=value.dtype), value])
            new = extreme.apply("reinterpret", dtype=word)
            with code.when((new == old).raw):
                code.line("break")
            latest.write((found := self.number(f"compare_and_swap({address}, {old.raw}, {new.raw})", word),))
            with code.when((found == old).raw):
                code.line("break")

    def shuffled(self, value: Number, distance: int) -> Number:
        """The value of the thread whose lane differs from this one's in the bits of `distance`."""
        carrier = value.dtype if value.kind == "f" else INT64 if value.dtype.itemsize == 8 else _INT32
        moved = self.code.fresh(f"shuffle_xor(0xFFFFFFFF, {value.astype(carrier).raw}, {distance})")
        return Number(self, moved, carrier).astype(value.dtype)


class Variables:
    """Numbers that change from one trip of a loop to the next."""

    def __init__(self, machine: SourceMachine, first: State) -> None:
        self._machine, self._dtypes = machine, [number.dtype for number in first]
        self.names = [machine.code.fresh(number.raw) for number in first]

    def read(self) -> State:
        copies = map(self._machine.code.fresh, self.names)
        return tuple(Number(self._machine, copy, dtype) for copy, dtype in zip(copies, self._dtypes, strict=True))

    def write(self, state: State) -> None:
        for name, number in zip(self.names, state, strict=True):
            self._machine.code.line(f"{name} = {number.raw}")
