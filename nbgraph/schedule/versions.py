"""The rules that let a pure write work in place.

Each write makes a new *version* of some memory. Whatever reads a version comes before the step that supersedes it, and
the order of the tensors' serials is always one that allows this. It is NumPy's own order, so a traced function never
needs a copy that NumPy would not make. Only a gradient, or a scalar that was taken out earlier, asks for a version
afterwards, and gets a snapshot of the part that it reads.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from nbgraph.loops.building import copied
from nbgraph.loops.tensors import Alias, Given, Map, Pick, Successor, Tensor, View, Write
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import own_order
from nbgraph.memory.views import may_share
from nbgraph.schedule.groups import Term
from nbgraph.schedule.positions import locate

if TYPE_CHECKING:
    from nbgraph.schedule.work import Work


def version_of(tensor: Tensor) -> Tensor:
    while isinstance(tensor, Alias):
        tensor = tensor.operands[0].base
    return tensor


class Versions:
    def __init__(self) -> None:
        self.snapshots: list[Tensor] = []
        self._ends: dict[Tensor, Tensor] = {}  # the step that supersedes each version
        self._latest: dict[Tensor, Tensor] = {}  # by the memory
        self._saved: dict[View, View] = {}

    @property
    def has_writes(self) -> bool:
        return bool(self._ends)

    def note(self, successor: Successor, step: Tensor) -> None:
        self._ends[version_of(successor.target.base)] = step
        self._latest[successor.memory] = successor

    def latest(self, view: View) -> View:
        """The same place in the newest version."""
        return View(self._latest.get(view.base.root, view.base), view.layout)

    def is_superseded(self, view: View) -> bool:
        return bool(self._ends) and version_of(view.base) in self._ends

    def readable(self, view: View) -> View:
        """The view itself or, if its memory has changed since, a snapshot."""
        if not (self._ends and self.is_superseded(view)):
            return view
        version, layout, root = version_of(view.base), view.layout, view.base.root
        distinct = layout.indexed(tuple(slice(None if stride else 1) for stride in layout.strides))
        if 2 * distinct.size >= root.size and not isinstance(root, Given):  # other views are likely to follow
            return View(self._snapshot(View(version, root.whole().layout)).base, layout)
        saved = self._snapshot(View(version, distinct))
        return View(saved.base, saved.layout.broadcast(layout.shape))

    def _snapshot(self, view: View) -> View:
        if view not in self._saved or self.is_superseded(self._saved[view]):
            self._saved[view] = copied(view, own_order(view.layout))
            self.snapshots.append(self._saved[view].base)
        return self._saved[view]

    def allow_inlining(self, tensor: Tensor, terms: Iterable[Term]) -> bool:
        """A read may move into a kernel that precedes the next write, or into that write if it is not in its way."""
        for base, layout in tensor.operands:
            end = self._ends.get(version_of(base))
            for term in terms if end is not None else ():
                root = term.group.root
                if root.serial >= end.serial and not (root is end and _is_harmless(tensor, layout, term)):  # type: ignore[union-attr]
                    return False
        return True

    def put_after_readers(self, works: "Sequence[Work]") -> None:
        by_tensor = {work.tensor: work for work in works} if self._ends else {}
        for work in works if self._ends else ():
            for source in () if isinstance(work.tensor, Alias) else work.sources:
                if (end := self._ends.get(version_of(source), work.tensor)) is not work.tensor:
                    by_tensor[end].needs.append(work)


def _is_harmless(reader: Tensor, layout: Layout, term: Term) -> bool:
    """Whether a write's kernel may read this from its own memory: elsewhere, or just where it is about to write."""
    group, write = term.group, term.group.root
    assert isinstance(write, Write)
    if write.size == 1 and not write.serial_axes:
        return True
    if write.is_shifted or isinstance(reader, Pick):
        return False
    if isinstance(reader, Map) and not write.serial_axes:
        position = locate(term.position // reader.dtype.itemsize, layout, term.box, group.cuts)
        if position and (position.constant, position.steps) == (group.destination.constant, group.destination.steps):
            return True
    return not may_share(layout, write.target.layout)
