"""A trace's prelude as data: steps from a fixed table, on the Python numbers of a call."""

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import ArgumentError, DivisionError, DomainError
from nbgraph.frontend.tracing.prelude import Prelude, Run
from nbgraph.saving.codecs import UnsaveableError, record, require, row, sequence, word
from nbgraph.saving.data import COUNT, LITERAL, NUMBER_TYPES, usual
from nbgraph.saving.vocabulary import UFUNCS


class _UnmetError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _UnmetError


_BINARY: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Is: ("is", operator.is_),
}
_UNARY: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.USub: ("negative", operator.neg),
    ast.UAdd: ("positive", operator.pos),
    ast.Invert: ("invert", operator.invert),
    ast.Not: ("not", operator.not_),
}
_INFIX = dict(_BINARY.values())
_NUMPY = {f"numpy.{name}": getattr(np, name) for name in f"{UFUNCS} bitwise_count float_power ldexp spacing".split()}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_INFIX,
    **dict(_UNARY.values()),
    **NUMBER_TYPES,
    **_NUMPY,
    "abs": abs,
    "repr": repr,
    "type": lambda number: type(number),
    "item": lambda number: number.item(),
    "require": _require,
}


class Step(NamedTuple):
    function: str
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Arithmetic:
    """Values are numbered through: the call's numbers, the constants, and then the result of each step."""

    constants: tuple[Any, ...]
    steps: tuple[Step, ...]
    exports: tuple[int, ...]  # what the kernels take

    @classmethod
    def of(cls, prelude: Prelude) -> "Arithmetic":
        if prelude.serves_once:
            raise UnsaveableError("what it does to the outside: it stores a traced array there. Return that array")
        if any(array.tobytes() != contents for array, contents in prelude.unchanged.values()):
            raise UnsaveableError("the old contents of an array that has changed since the trace. Compile it again")
        return _Translation(*prelude.arithmetic()).result

    def check(self, numbers: int) -> None:
        first = numbers + len(self.constants)
        for at, (name, operands) in enumerate(self.steps, first):
            count = getattr(FUNCTIONS[name], "nin", 2 if name in _INFIX else 1)
            require(len(operands) == count and max(operands) < at, f"{count} earlier values as the operands of {name}")
        require(max(self.exports, default=-1) < first + len(self.steps), "values as the exports")

    def run(self, numbers: Sequence[float], names: Sequence[str], kinds: Sequence[type]) -> tuple[float, ...]:
        """The exports, which kernels read as these kinds. If the trace does not serve the numbers, it says why."""
        values = [*numbers, *self.constants]
        try:
            return self._exported(values, kinds)
        except Exception as error:
            given = ", ".join(f"{name} = {number!r:.40}" for name, number in zip(names, numbers, strict=True))
            if isinstance(error, _UnmetError):
                (unmet,) = self.steps[len(values) - len(numbers) - len(self.constants)].operands
                raise ArgumentError(
                    f"The function was saved for calls in which {self._spelled(unmet, names)}, and this one has "
                    f"{given}. A trace is specialised on the numbers whose values it needs: save one for these."
                ) from None
            kind = DivisionError if isinstance(error, ZeroDivisionError) else DomainError
            raise kind(f"The function's arithmetic on Python numbers fails for {given}: {error}") from None

    def prelude(self, count: int, kinds: Sequence[type]) -> Run | None:
        """For the native entry, which leaves it to `run` to say what is wrong."""

        def exported(*numbers: float) -> tuple[float, ...] | None:
            try:
                return self._exported([*numbers, *self.constants], kinds)
            except Exception:
                return None

        return exported if self.steps or self.exports != tuple(range(count)) else None

    def _exported(self, values: list[Any], kinds: Sequence[type]) -> tuple[float, ...]:
        for function, operands in self.steps:
            values.append(FUNCTIONS[function](*map(values.__getitem__, operands)))
        return tuple([kind(values[at]) for kind, at in zip(kinds, self.exports, strict=True)])

    def _spelled(self, at: int, names: Sequence[str], depth: int = 0) -> str:
        known = [*names, *map(repr, self.constants)]
        if at < len(known) or depth > 3:
            return known[at] if at < len(known) else "..."
        function, operands = self.steps[at - len(known)]
        parts = [self._spelled(operand, names, depth + 1) for operand in operands]
        if function not in _INFIX:
            return f"{function}({', '.join(parts)})"
        return ("({})" if depth else "{}").format(f" {function} ".join(parts))


class _Translation:
    """From the statements of a prelude, which come from the few templates of `TracedNumber`."""

    def __init__(
        self, parameters: list[str], namespace: dict[str, Any], statements: list[str], exports: list[str]
    ) -> None:
        module = ast.parse("\n".join([*statements, *exports]))
        self._namespace = namespace
        self._constants: list[Any] = []
        self._steps: list[Step] = []
        self._places: dict[object, int] = {name: at for at, name in enumerate(parameters)}
        self._collect_constants(module, len(parameters))
        self._first = len(parameters) + len(self._constants)
        results = list(map(self._statement, module.body))[len(statements) :]
        self.result = Arithmetic(tuple(self._constants), tuple(self._steps), tuple(results))

    def _collect_constants(self, module: ast.Module, first: int) -> None:
        callees = {node.func for node in ast.walk(module) if isinstance(node, ast.Call)}
        for node in ast.walk(module):
            match node:
                case ast.Name(id=key) if key in self._namespace and node not in callees:
                    self._constant(key, self._namespace[key], first)
                case ast.Constant(value=int() as whole):
                    self._constant(whole, whole, first)

    def _constant(self, key: object, value: Any, first: int) -> None:
        if key not in self._places:
            self._places[key] = first + len(self._constants)
            self._constants.append(value)

    def _statement(self, statement: ast.stmt) -> int:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                return self._places.setdefault(name, self._value(value))
            case ast.If(test=ast.UnaryOp(operand=ast.Compare(left=low, ops=[a, b], comparators=[middle, high]))):
                self._step("require", [self._step(_BINARY[type(a)][0], [self._value(low), at := self._value(middle)])])
                return self._step("require", [self._step(_BINARY[type(b)][0], [at, self._value(high)])])
            case ast.If(test=ast.UnaryOp(operand=condition)):
                return self._step("require", [self._value(condition)])
        assert isinstance(statement, ast.Expr)
        return self._value(statement.value)

    def _value(self, node: ast.expr) -> int:
        match node:
            case ast.Name(id=key) | ast.Constant(value=key):
                return self._places[key]
            case ast.BinOp(left=a, op=sign, right=b) | ast.Compare(left=a, ops=[sign], comparators=[b]):
                function, operands = _BINARY[type(sign)][0], [a, b]
            case ast.UnaryOp(op=prefix, operand=a):
                function, operands = _UNARY[type(prefix)][0], [a]
            case ast.Call(func=ast.Attribute(value=a, attr=function)):
                operands = [a]
            case ast.Call(func=ast.Name(id=name), args=operands):
                function = _name_of(self._namespace[name]) if name in self._namespace else name
            case _:
                raise UnsaveableError(f"the arithmetic {ast.unparse(node)}")
        return self._step(function, list(map(self._value, operands)))

    def _step(self, function: str, operands: list[int]) -> int:
        self._steps.append(Step(function, tuple(operands)))
        return self._first + len(self._steps) - 1


def _name_of(function: Any) -> str:
    for name, known in FUNCTIONS.items():
        if known is usual(function):
            return name
    raise UnsaveableError(f"a call of {function.__name__} on a Python number. Pass its result in")


_STEP = row(word("function", " ".join(FUNCTIONS)), sequence(COUNT)).converted(tuple, Step._make)
ARITHMETIC = record(Arithmetic, constants=sequence(LITERAL), steps=sequence(_STEP), exports=sequence(COUNT))
