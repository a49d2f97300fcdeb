"""The rules that let `add_update` write in place: every reader of the old value is done before it."""

import graphlib
from collections.abc import Iterable, Sequence

from nbgraph.errors import GraphError
from nbgraph.graph import nodes_of
from nbgraph.loops.tensors import Alias, Map, Successor, Tensor, Write
from nbgraph.primitives import AddUpdate, Node, Value
from nbgraph.schedule.groups import Term
from nbgraph.schedule.lowering import Lowered
from nbgraph.schedule.work import Work


def updates_before(outputs: Sequence[Value]) -> dict[int, int]:
    """By the source of each node that comes after updates, a bit for each of those. A cycle through them is an error.

    Judged on the graph as written, this is the same at every level. Rewrites keep a graph free of cycles so long as
    they join only nodes that have the same bits.
    """
    nodes = nodes_of(outputs)
    updates = {node.inputs[0]: node for node in nodes if isinstance(node.operation, AddUpdate)}
    bits = {node: 1 << at for at, node in enumerate(updates.values())}
    before: dict[Node, int] = {}
    needs: dict[Node, list[Node]] = {}
    for node in nodes if updates else ():
        operands = list(zip(node.operation.roles(len(node.inputs)), node.inputs, strict=True))
        for role, (earlier, _) in operands:
            if role in ("data", "order") and (earlier in before or earlier in bits):
                before[node] = before.get(node, 0) | before.get(earlier, 0) | bits.get(earlier, 0)
                needs.setdefault(node, []).append(earlier)
        for role, value in operands if _reads_in_its_own_step(node) else ():
            if role == "data" and updates.get(value, node) is not node:
                needs.setdefault(updates[value], []).append(node)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as cycle:
        raise _cycle_among(sorted(cycle.args[1][1:], key=lambda node: node.id)) from None
    return {node.source: mask for node, mask in before.items()}


def _reads_in_its_own_step(node: Node) -> bool:
    """The arithmetic of an update can be done ahead of the write, but a plain assignment has none."""
    update = node.operation
    return not isinstance(update, AddUpdate) or (not update.alpha and update.beta == 1 and not update.bias)


def _cycle_among(nodes: Sequence[Node]) -> GraphError:
    error = GraphError(
        f"These operators wait for each other in a cycle: {', '.join(node.operation.name for node in nodes)}. "
        "An update comes after every reader of the old value, so no operator can need both the old and the new one. "
        "Read a .copy() of the old one."
    )
    error.node = nodes[-1].source
    return error


class Updates:
    def __init__(self, lowered: Lowered) -> None:
        self._old, self.apply = lowered.old, bool(lowered.old)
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
