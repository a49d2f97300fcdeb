"""Instructions as lines of text. llvmlite's objects take several times as long to build and print as the lines do."""

import itertools
from typing import Any

from llvmlite import ir


class Spelled(ir.Value):  # type: ignore[misc]
    """A constant or the result of an instruction. It prints as an operand, and llvmlite takes it for one."""

    def __init__(self, kind: Any, reference: str) -> None:
        self.type, self.reference, self._operand = kind, reference, f"{kind} {reference}"

    @classmethod
    def of(cls, value: Any) -> "Spelled":
        return cls(value.type, value.get_reference())

    @property
    def is_constant(self) -> bool:
        return not self.reference.startswith("%")

    def get_reference(self) -> str:
        return self.reference

    def __str__(self) -> str:
        return self._operand


class Lines:
    """Adds to the block at which a builder stands. LLVM's parser checks the types."""

    def __init__(self, builder: Any) -> None:
        self._builder, self._numbers = builder, itertools.count()
        self._known: dict[tuple[Any, str], Spelled] = {}

    def effect(self, text: str) -> None:
        block = self._builder.block
        block.instructions.append(text)
        self._builder.position_at_end(block)

    def result(self, kind: Any, text: str) -> Spelled:
        value = Spelled(kind, f"%v{next(self._numbers)}")
        self.effect(f"{value.reference} = {text}")
        return value

    def pure(self, kind: Any, text: str) -> Spelled:
        """It follows from its operands alone, so a block needs it once. Offsets and masks recur for every access."""
        key = self._builder.block, text
        if key not in self._known:
            self._known[key] = self.result(kind, text)
        return self._known[key]
