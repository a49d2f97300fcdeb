"""The work of one row as a series of loops over inner axes, and the values worth keeping from one to the next."""

from typing import NamedTuple

from nbgraph.loops.nest import Nest, Reduce, Store, cost

_WORTH_KEEPING = 8
"""A value that costs less than this is computed again, which is no slower than writing and reading it."""


class Phase(NamedTuple):
    """One loop. It ends with reductions, with stores or with both. Only the last may have no axes."""

    axes: tuple[int, ...]
    values: tuple[int, ...]  # all that it needs, in order, up to the results of earlier phases
    reductions: tuple[int, ...] = ()
    stores: tuple[Store, ...] = ()
    recalled: tuple[int, ...] = ()  # the values that an earlier phase keeps for this one


def phases(nest: Nest, most_kept: int = 0) -> tuple[Phase, ...]:
    """Reductions share a loop if they run over the same axes and neither needs the other."""
    depths: list[int] = []
    loops: dict[tuple[int, tuple[int, ...]], list[int]] = {}
    for index, op in enumerate(nest.body):
        depths.append(max([0, *map(depths.__getitem__, op.operands)]) + isinstance(op, Reduce))
        if isinstance(op, Reduce):
            loops.setdefault((depths[-1], op.axes), []).append(index)

    found: list[Phase] = []

    def add(axes: tuple[int, ...], roots: list[int], reductions: tuple[int, ...], stores: tuple[Store, ...]) -> None:
        roots = [*roots, *(operand for store in stores for operand in store.operands)]
        kept = {value for phase in found for value in phase.recalled}
        earlier = {value for phase in found if phase.axes == axes for value in phase.values}
        recalled = _worth_recalling(nest, roots, earlier, axes) if most_kept and earlier else ()
        recalled = recalled if len(kept | set(recalled)) <= most_kept else ()
        values = nest.needed_for(roots, [*nest.reductions, *recalled])
        found.append(Phase(axes, tuple(values), reductions, stores, recalled))

    pending: dict[tuple[int, ...], list[Store]] = {}
    for store in nest.stores:
        swept = tuple(sorted(axis for axis in nest.axes_of(store.access) if axis >= nest.rows))
        pending.setdefault(swept, []).append(store)
    for (depth, axes), members in sorted(loops.items()):
        ready = [store for store in pending.get(axes, ()) if axes and max(depths[x] for x in store.operands) < depth]
        if ready:  # a result on the way to a reduction is stored while it is at hand
            pending[axes] = [store for store in pending[axes] if store not in ready]
        add(axes, [operand for index in members for operand in nest.body[index].operands], tuple(members), tuple(ready))
    for axes, stores in sorted(pending.items(), reverse=True):
        if stores:
            add(axes, [], (), tuple(stores))
    return tuple(found)


def _worth_recalling(nest: Nest, roots: list[int], earlier: set[int], axes: tuple[int, ...]) -> tuple[int, ...]:
    """The last values on the way to `roots` that an earlier loop has computed, if they were costly."""
    shared = {value for value in earlier if nest.dependence[value].intersection(axes)}

    def price(value: int) -> int:
        return sum(cost(nest.body[part]) for part in nest.needed_for([value], nest.reductions) if part in shared)

    frontier = shared.intersection(nest.needed_for(roots, [*nest.reductions, *shared]))
    return tuple(value for value in sorted(frontier) if price(value) >= _WORTH_KEEPING)
