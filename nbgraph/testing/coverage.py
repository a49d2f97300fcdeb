"""What the programs of a campaign have reached, as the compiler itself sees it."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import nbgraph as ng
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.strategy import Launch, ProductKernel, RowKernel
from nbgraph.graph import nodes_of
from nbgraph.loops.nest import Apply, Reduce
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.memory import Layout
from nbgraph.primitives import Broadcast, Control, Input, Node, Primitive, Value
from nbgraph.runtime import compiler
from nbgraph.schedule import Program, Request, Step
from nbgraph.testing.writer.genre import DTYPES

Feature = tuple[str, str]
"""A topic, and something under it."""

_BASES = {"Primitive", "ViewPrimitive", "Provisional", "Control", "Hosted"}


class Reach:
    """That of one trial. Live operators are those that a result or a write needs, after the rewrites.

    Those in bodies count once. Inputs, constants and broadcasts do not count.
    """

    def __init__(self) -> None:
        self.features: set[Feature] = set()
        self.operators = 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with (
            _observed(compiler, "specialise", lambda _, roots, bound, *others: self._written(roots, bound.values())),
            _observed(ng.ops, "virtual_grad", lambda var, *others: self._nodes([var._value])),  # which is gone by then
            _observed(compiler, "schedule", self._scheduled),
            _observed(kernels, "launch_of", lambda launch, *others: self._launched(launch)),
        ):
            yield

    def _add(self, topic: str, names: Iterable[str]) -> None:
        self.features.update((topic, name) for name in names)

    def _nodes(self, roots: Sequence[Value]) -> list[Node]:
        nodes = nodes_of(roots)
        kinds = {type(node.operation) for node in nodes}
        self._add("primitives", (kind.__name__ for kind in kinds))
        if any(issubclass(kind, Control) for kind in kinds):
            bodies = [body for x in nodes if isinstance(x.operation, Control) for body in x.operation.bodies]
            nodes += [node for body in bodies for node in self._nodes(body.roots)]
        return nodes

    def _written(self, roots: Sequence[Value], bound: Iterable[Node]) -> None:
        for primitive in (node.operation for node in (*self._nodes(roots), *bound)):
            if isinstance(primitive, Input) and primitive.layout:
                self._add("layouts", _traits(primitive.layout))

    def _scheduled(self, program: Program, request: Request) -> None:
        nodes = self._nodes([*(output.value for output in request.outputs), *request.effects])
        count = sum(bool(node.inputs) and type(node.operation) is not Broadcast for node in nodes)
        self.operators = max(self.operators, count)
        self._steps(program.steps)
        found = {"dynamic storage": program.blocks, "write to an argument": program.updated}
        self._add("steps", (name for name, is_there in found.items() if is_there))

    def _steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self.features.add(("steps", "wait for a stream" if step.waits else step.kind))
            for body in step.bodies:
                self._steps(body)
            for nest in step.nests:
                self._add("dtypes", map(_name_of, {op.dtype for op in nest.body}))
                self._add("functions", (op.function for op in nest.body if type(op) is Apply))
                self._add("reductions", (op.reduction for op in nest.body if type(op) is Reduce))
                self._add("steps", ["serial nest"] * bool(nest.serial) + ["merged nest"] * (len(nest.stores) > 1))

    def _launched(self, launch: Launch) -> None:
        kernel = launch.kernel
        found = {type(kernel).__name__: True, "several tasks": launch.tasks > 1}
        if isinstance(kernel, RowKernel):
            widths = [width for width in (kernel.width, *(loop.width for loop in kernel.loops)) if width]
            found |= {
                "whole vectors and a tail": any(x.has_body and x.has_tail for x in widths),
                "last vector backs up": any(x.backs_up for x in widths),
                "streaming stores": any(x.streams for x in widths),
                "transposed on the stack": bool(kernel.staged),
                "banded": kernel.is_banded,
                "paired rows": kernel.is_paired,
            }
        elif isinstance(kernel, ProductKernel):
            found |= {"symmetric product": kernel.is_symmetric, "prepacked constant": launch.held is not None}
        self._add("kernels", (name for name, is_there in found.items() if is_there))


@dataclass
class Coverage:
    """For each feature, and for each number of live operators, how many programs had it."""

    features: Counter[Feature] = field(default_factory=Counter)
    operators: Counter[int] = field(default_factory=Counter)

    def add(self, reach: Reach) -> None:
        self.features.update(reach.features)
        self.operators[reach.operators] += 1

    def merge(self, other: "Coverage") -> None:
        self.features.update(other.features)
        self.operators.update(other.operators)

    @property
    def programs(self) -> int:
        return self.operators.total()

    @property
    def median_operators(self) -> int:
        return sorted(self.operators.elements())[(self.programs - 1) // 2] if self.programs else 0

    def missed(self, topic: str) -> list[str]:
        return [name for name in _known()[topic] if not self.features[topic, name]]

    def lines(self) -> list[str]:
        """A topic whose members are known is summed up by those that were missed, and by the rarest of the rest."""
        topics: dict[str, dict[str, int]] = defaultdict(dict)
        for (topic, name), count in sorted(self.features.items()):
            topics[topic][name] = count
        lines = []
        for topic, counts in topics.items():
            if known := _known().get(topic):
                missed, rarest = self.missed(topic), min(counts.keys() & known, key=lambda name: (counts[name], name))
                text = f"{len(known) - len(missed)} of {len(known)}, the rarest {rarest} in {counts[rarest]:,}"
                text += f". Missed: {', '.join(missed)}" * bool(missed)
            else:
                text = ", ".join(f"{name} {count:,}" for name, count in counts.items())
            lines.append(f"{topic}: {text}")
        return lines


@functools.cache
def _known() -> dict[str, Sequence[str]]:
    kinds = [Primitive]
    for kind in kinds:
        kinds += kind.__subclasses__()
    own = {kind.__name__ for kind in kinds if kind.__module__.startswith("nbgraph.")}
    primitives = sorted(name for name in own - _BASES if not name.startswith("_"))
    return {"primitives": primitives, "functions": list(FUNCTIONS), "reductions": list(REDUCTIONS), "dtypes": DTYPES}


_name_of = functools.cache(str)


def _traits(layout: Layout) -> list[str]:
    strides = [stride for stride, extent in zip(layout.strides, layout.shape, strict=True) if extent > 1]
    found = {
        "contiguous" if layout.is_contiguous else "strided": True,
        "empty": not layout.size,
        "no axes": not layout.shape,
        "reversed": any(stride < 0 for stride in strides),
        "repeating": 0 in strides,
        "unaligned": any(stride % layout.dtype.itemsize for stride in strides),
    }
    return [name for name, is_there in found.items() if is_there]


def _observed(module: Any, name: str, observe: Callable[..., object]) -> contextlib.AbstractContextManager[object]:
    """`observe` gets each result of the function, and then its arguments."""
    function = getattr(module, name)

    def observing(*arguments: Any) -> Any:
        observe(result := function(*arguments), *arguments)
        return result

    return mock.patch.object(module, name, observing)
