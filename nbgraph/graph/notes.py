"""What is known of an operator beside its arithmetic: its names, its place in the user's code, and where it runs."""

import re
from typing import NamedTuple

from nbgraph.errors import DeviceError, SourceLine


class Device(NamedTuple):
    kind: str = "cpu"
    number: int = 0
    stream: int = 0

    @classmethod
    def parse(cls, text: object) -> "Device":
        if isinstance(text, Device):
            return text
        found = re.fullmatch(r"(cpu|cuda)(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?", text) if isinstance(text, str) else None
        if found is None or (found[1] == "cpu" and int(found[2] or 0)):
            raise DeviceError(
                f"There is no device {text!r}. Name one as 'cpu', 'cuda' or 'cuda:1', and a stream as 'cpu:0:1'."
            )
        return cls(found[1], int(found[2] or 0), int(found[3] or 0))

    @property
    def gpu(self) -> int | None:
        """The number of the CUDA device, or `None` for the CPU."""
        return self.number if self.kind == "cuda" else None

    def shares_memory_with(self, other: "Device") -> bool:
        return (self.kind, self.number) == (other.kind, other.number)

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}:{self.stream}".removesuffix(":0").removesuffix(":0")


class Note(NamedTuple):
    """Operators and their outputs are numbered through within a graph, so a dump is the same in every process."""

    key: int  # the id of the node
    number: int
    name: str
    line: SourceLine | None = None
    device: Device | None = None  # none for that of the function
    priority: int = 0
    names: tuple[str | None, ...] = ()  # that the user gave to its outputs
    origin: "Note | None" = None  # the operator that the user wrote, if a tool has made this one from it
    is_literal: bool = False  # it follows from numbers and plain arrays, so it has no say in where others run
    is_elastic: bool = False  # its shape follows from a shared value's, which may change

    def var_id(self, slot: int) -> int:
        return self.number + 1 + slot

    def var_name(self, slot: int) -> str:
        given = self.names[slot] if slot < len(self.names) else None
        return f"{self.name.lower()}{self.var_id(slot)}" if given is None else given
