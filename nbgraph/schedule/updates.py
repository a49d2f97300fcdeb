"""The rules that let `add_update` write in place: every reader of the old value is done before it."""

from collections.abc import Iterable, Sequence

from nbgraph.loops.tensors import Alias, Map, Successor, Tensor, Write
from nbgraph.schedule.groups import Term
from nbgraph.schedule.lowering import Lowered
from nbgraph.schedule.work import Work


class Updates:
    def __init__(self, lowered: Lowered) -> None:
        self._old, self.has_writes = lowered.old, bool(lowered.old)
        self._late: set[Tensor] = set()  # the writes, and all that comes after one
        for tensor in sorted(lowered.makers, key=lambda tensor: tensor.serial) if self._old else ():
            views = (*tensor.operands, tensor.target) if isinstance(tensor, Successor) else tensor.operands
            if self._is_update(tensor) or not self._late.isdisjoint([*tensor.after, *(x.base for x in views)]):
                self._late.add(tensor)

    def _is_update(self, tensor: Tensor) -> bool:
        return isinstance(tensor, Write) and tensor.root in self._old

    def allow_inlining(self, tensor: Tensor, terms: Iterable[Term]) -> bool:
        """A read of an old value may move into a kernel that precedes every write, or into the very write over it."""
        old = [operand for operand in tensor.operands if operand.base in self._old]
        for term in terms if old else ():
            root = term.group.root
            if root not in self._late:
                continue
            if not (isinstance(root, Write) and isinstance(tensor, Map) and all(view == root.target for view in old)):
                return False
            index, own = term.position // tensor.dtype.itemsize, term.group.term.position // root.dtype.itemsize
            if (index.constant, index.steps) != (own.constant, own.steps):
                return False
        return True

    def put_after_direct_readers(self, works: Sequence[Work]) -> None:
        writes = {work.tensor.root: work for work in works if self._is_update(work.tensor)}
        for work in works if writes else ():
            for tensor in work.sources:
                if writes.get(tensor, work) is not work:
                    writes[tensor].needs.append(work)

    def outlived_views(self, works: Sequence[Work]) -> set[Tensor]:
        """The direct views of old values that this order reads too late. Each write also learns of earlier readers."""
        readers: dict[Tensor, list[Work]] = {}
        written, outlived = set[Tensor](), set[Tensor]()
        for work in works if self._old else ():
            if self._is_update(work.tensor):
                written.add(work.tensor.root)
                work.needs += readers.get(work.tensor.root, ())
            for tensor in work.sources:
                if tensor in self._old and isinstance(tensor, Alias):
                    readers.setdefault(tensor.root, []).append(work)
                    if tensor.root in written:
                        while isinstance(parent := tensor.operands[0].base, Alias):
                            tensor = parent
                        outlived.add(tensor)
        return outlived
