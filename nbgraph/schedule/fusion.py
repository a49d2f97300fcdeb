"""Decides which tensors are stored. Every other one is computed inside the kernels that need it.

One sweep goes from the results towards the inputs. When it reaches a tensor, it knows every position at which any
kernel needs that tensor, and so exactly how much work inlining would repeat.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from nbgraph.errors import InternalError
from nbgraph.loops.restructure import Chunks
from nbgraph.loops.scalars import CAST, cost_of
from nbgraph.loops.tensors import Computed, Fold, Join, Map, Position, Tensor, Uniform
from nbgraph.schedule.expansion import Expansion, NotAffineError, is_product, is_unrolled
from nbgraph.schedule.groups import Applied, Group, Number, Term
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
        if isinstance(tensor, Uniform):
            for term in terms:
                term.form = Number(tensor.value, tensor in repetition.variables)
        if isinstance(tensor, Position):
            for term in terms:
                term.tensor = None
        if not isinstance(tensor, Computed) or not (terms or tensor in required):
            continue
        expansions, site = None, repetition.sites.get(tensor)
        for term in terms if site else ():
            if term.group.site == site and term.group.cost > _ENOUGH_TURNS:
                term.group.cost = _LARGEST_KERNEL
        if (
            tensor not in required
            and tensor not in repetition.unfused
            and not any(term.must_load for term in terms)
            and all(allows(tensor, terms) for allows in permissions)
        ):
            expansions = _inlined(tensor, terms, estimates, chunks)
        if expansions is None:
            groups.append(Group(tensor))
            expansions = _expanded(tensor, [groups[-1].term] if tensor.size else [], chunks)
        if expansions is None:
            raise InternalError(f"A tensor of shape {tensor.shape} cannot be computed in its own loops")
        for expansion in expansions:
            expansion.term.form = expansion.form
            expansion.group.members.append(tensor)
            expansion.group.site = expansion.group.site or site
            expansion.group.cost += _own_cost(tensor) * (len(expansion.needs) if isinstance(tensor, Fold) else 1)
            for need in expansion.needs:
                demands[need.tensor].append(need)
    return groups[::-1]


def _own_cost(tensor: Tensor) -> int:
    return max(1, cost_of(tensor.function)) if isinstance(tensor, Map) else 1


class _Estimates:
    """What the sweep needs to know of the tensors that it has not reached yet."""

    def __init__(self, ordered: list[Tensor], required: Collection[Tensor]) -> None:
        readers = Counter(base for tensor in ordered for base in {operand.base for operand in tensor.operands})
        self.cost: dict[Tensor, int] = {}  # of an element, with the producers that exist for it alone
        self.follows_fold: set[Tensor] = set()
        for tensor in (each for each in ordered if each.operands):
            own = {
                base
                for base, _ in tensor.operands
                if isinstance(base, Computed)
                and base not in required
                and (base.size >= tensor.size or isinstance(tensor, Join))
            }
            costs = [
                self.cost[base] if base in own and readers[base] == 1 else int(not isinstance(base, Uniform))
                for base, _ in set(tensor.operands)
            ]
            is_copy = (
                isinstance(tensor, Map) and tensor.function == CAST and tensor.dtype == tensor.operands[0].layout.dtype
            )
            cost = max(costs) if is_copy or isinstance(tensor, Join) else _own_cost(tensor) + sum(costs)
            self.cost[tensor] = min(cost * (tensor.length if isinstance(tensor, Fold) else 1), _LARGEST_KERNEL)
            if isinstance(tensor, Fold) and not is_unrolled(tensor):
                if not is_product(tensor):
                    self.follows_fold.add(tensor)
            elif own & self.follows_fold:
                self.follows_fold.add(tensor)


def _inlined(tensor: Tensor, terms: list[Term], estimates: _Estimates, chunks: Chunks) -> list[Expansion] | None:
    """The expansions of its distinct terms, if computing them costs less than storing it."""
    alike: dict[object, list[Term]] = {}
    for term in terms:
        alike.setdefault(_place(term) if len(terms) > 1 else None, []).append(term)
    distinct = [equals[0] for equals in alike.values()]
    if max([term.group.cost for term in distinct]) + len(distinct) * _own_cost(tensor) > _LARGEST_KERNEL:
        return None
    if isinstance(tensor, Join) and len({term.group for term in distinct}) < len(distinct):
        return None  # each position would cut the loops anew, and each piece is another kernel to compile
    if len(distinct) == 1 and tensor in estimates.follows_fold:
        distinct[0].group.make_row_of(distinct[0])
    repeated = sum([term.group.evaluations(term) for term in distinct]) - tensor.size
    if repeated * (estimates.cost[tensor] - 1) > tensor.size * _STORING_AN_ELEMENT + _ANOTHER_STEP:
        return None
    if (expansions := _expanded(tensor, distinct, chunks)) is not None:
        for first, *others in alike.values():
            for other in others:
                other.form = Applied(CAST, tensor.dtype, (first,))
    return expansions


def _place(term: Term) -> object:
    return term.group, term.position.constant, frozenset(term.position.steps.items()), frozenset(term.box.items())


def _expanded(tensor: Tensor, terms: list[Term], chunks: Chunks) -> list[Expansion] | None:
    try:
        return [Expansion(tensor, term, chunks) for term in terms]
    except NotAffineError:
        return None
