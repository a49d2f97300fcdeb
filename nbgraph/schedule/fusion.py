"""Decides which tensors are stored. Every other one is computed inside the kernels that need it.

One sweep goes from the results towards the inputs. When it reaches a tensor, it knows every position at which any
kernel needs that tensor, and so exactly how much work inlining would repeat.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from nbgraph.errors import InternalError
from nbgraph.loops.chunking import Chunks
from nbgraph.loops.scalars import CAST, cost_of
from nbgraph.loops.tensors import Computed, Fold, Join, Map, Position, Tensor, Uniform
from nbgraph.schedule.expansion import Expansion, NotAffineError, is_product, is_unrolled
from nbgraph.schedule.groups import Applied, Group, Known, Reduced, Term
from nbgraph.schedule.repetition import Repetition

_STORING_AN_ELEMENT = 4
_ANOTHER_STEP = 256
_LARGEST_KERNEL = 1200
_ENOUGH_TURNS = 192
"""All in the unit of `Function.cost`. The last two bound compile time and the pressure on registers."""


def fuse(
    tensors: Mapping[Tensor, Chunks],
    required: Collection[Tensor],
    permissions: Sequence[Callable[[Tensor, list[Term]], bool]],
) -> list[Group]:
    """One group for each tensor that a kernel must write, producers first.

    Each tensor comes with its device's way to cut reductions. It is inlined for some terms only if all permit it.
    """
    ordered = sorted(tensors, key=operator.attrgetter("serial"))
    repetition = Repetition(ordered)
    estimates = _Estimates(ordered, required)
    demands: defaultdict[Tensor | None, list[Term]] = defaultdict(list)
    groups = []
    for tensor in reversed(ordered):
        terms, chunks = demands.pop(tensor, []), tensors[tensor]
        if not isinstance(tensor, Computed):
            for term in terms:
                if type(tensor) is Uniform:
                    term.form = Known(tensor.value, tensor in repetition.variables)
                elif type(tensor) is Position:
                    term.tensor = None
            continue
        is_stored = tensor in required
        if not (terms or is_stored):
            continue
        expansions, site = None, repetition.sites.get(tensor)
        for term in terms:
            is_stored |= term.must_load
            if site and term.group.site == site and term.group.cost > _ENOUGH_TURNS:
                term.group.cost = _LARGEST_KERNEL
        for allows in permissions:
            is_stored = is_stored or not allows(tensor, terms)
        if not (is_stored or tensor in repetition.unfused):
            expansions = _inlined(tensor, terms, estimates, chunks)
        if expansions is None:
            groups.append(Group(tensor))
            expansions = _expanded(tensor, [groups[-1].term] if tensor.size else [], chunks)
        if expansions is None:
            raise InternalError(f"A tensor of shape {tensor.shape} cannot be computed in its own loops")
        for expansion in expansions:
            expansion.term.form, group = expansion.form, expansion.group
            group.members.append(tensor)
            group.site = group.site or site
            group.cost += len(expansion.needs) if type(tensor) is Fold else estimates.own_cost[tensor]
            for need in expansion.needs:
                demands[need.tensor].append(need)
    return groups[::-1]


class _Estimates:
    """What the sweep needs to know of the tensors that it has not reached yet."""

    def __init__(self, ordered: list[Tensor], required: Collection[Tensor]) -> None:
        made = [tensor for tensor in ordered if tensor.operands]
        readers = Counter([base for base, _ in {(base, tensor) for tensor in made for base, _ in tensor.operands}])
        self.own_cost: dict[Tensor, int] = {}  # of an element, given those of its operands
        self.cost: dict[Tensor, int] = {}  # with the producers that exist for it alone
        self.follows_fold: set[Tensor] = set()
        for tensor in made:
            is_join, size, costs, follows_fold = type(tensor) is Join, tensor.size, [], False
            for base, _ in set(tensor.operands):
                is_own = isinstance(base, Computed) and base not in required and (is_join or base.size >= size)
                costs.append(self.cost[base] if is_own and readers[base] == 1 else int(type(base) is not Uniform))
                follows_fold |= is_own and base in self.follows_fold
            own, is_copy, length = 1, is_join, 1
            if isinstance(tensor, Map):
                own = cost_of(tensor.function) or 1
                is_copy = tensor.function == CAST and tensor.dtype == tensor.operands[0].layout.dtype
            elif isinstance(tensor, Fold):
                length, follows_fold = tensor.length, follows_fold if is_unrolled(tensor) else not is_product(tensor)
            self.own_cost[tensor] = own
            self.cost[tensor] = min((max(costs) if is_copy else own + sum(costs)) * length, _LARGEST_KERNEL)
            if follows_fold:
                self.follows_fold.add(tensor)


def _inlined(tensor: Tensor, terms: list[Term], estimates: _Estimates, chunks: Chunks) -> list[Expansion] | None:
    """The expansions of its distinct terms, if computing them costs less than storing it."""
    alike: dict[object, list[Term]] = {}
    for term in terms if len(terms) > 1 else ():
        alike.setdefault(_place(term), []).append(term)
    distinct = [equals[0] for equals in alike.values()] if alike else terms
    room = _LARGEST_KERNEL - len(distinct) * estimates.own_cost[tensor]
    if isinstance(tensor, Join) and len({term.group for term in distinct}) < len(distinct):
        return None  # each position would cut the loops anew, and each piece is another kernel to compile
    for term in distinct:
        if term.group.cost > room:
            return None
    if len(distinct) == 1 and tensor in estimates.follows_fold:
        distinct[0].group.make_row_of(distinct[0])
    size = tensor.size
    repeated = sum([term.group.evaluations(term) for term in distinct]) - size
    if repeated * (estimates.cost[tensor] - 1) > size * _STORING_AN_ELEMENT + _ANOTHER_STEP:
        return None
    if (expansions := _expanded(tensor, distinct, chunks)) is None or _may_disagree(expansions):
        return None
    for first, *others in alike.values():
        for other in others:
            other.form = Applied(CAST, tensor.dtype, (first,))
    return expansions


def _may_disagree(expansions: list[Expansion]) -> bool:
    """Whether two copies of one element could round differently, so that `y == y.max()` might hold nowhere.

    A reduction that is written out has one order. That of a loop depends on the kernel around it.
    """
    loops = (each.form for each in expansions if isinstance(each.form, Reduced))
    return len(expansions) > 1 and any(x.dtype.kind == "f" and x.reduction not in ("max", "min") for x in loops)


def _place(term: Term) -> object:
    return term.group, term.position.constant, frozenset(term.position.steps.items()), frozenset(term.box.items())


def _expanded(tensor: Tensor, terms: list[Term], chunks: Chunks) -> list[Expansion] | None:
    try:
        return [Expansion(tensor, term, chunks) for term in terms]
    except NotAffineError:
        return None
