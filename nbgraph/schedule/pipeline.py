"""Lower, fuse, order, merge, place."""

from nbgraph.primitives import Node
from nbgraph.schedule.assembly import assemble
from nbgraph.schedule.fusion import fuse
from nbgraph.schedule.lowering import Lowered
from nbgraph.schedule.ordering import order
from nbgraph.schedule.program import Program
from nbgraph.schedule.request import Request
from nbgraph.schedule.siblings import Siblings
from nbgraph.schedule.updates import Updates
from nbgraph.schedule.work import Works


def schedule(request: Request) -> Program:
    """The order never changes to allow a view of an updated value. A view that it outlives becomes a copy instead."""
    refused: set[Node] = set()
    while True:
        lowered = Lowered(request, schedule, refused)
        updates, versions = Updates(lowered), lowered.versions
        on = {device: request.chunks(device) for device in set(lowered.devices.values())}
        chunks = {tensor: on[lowered.devices[node]] for tensor, node in lowered.makers.items()}
        permissions = [rules.allow_inlining for rules in (updates, versions) if rules.has_writes]
        works = Works(lowered, fuse(chunks, lowered.required, permissions))
        updates.put_after_direct_readers(works.all)
        versions.put_after_readers(works.all)
        ordered = order(works.all, works.sizes)
        if request.fuses and not lowered.old and (fewer := Siblings(works, ordered).remaining()):
            works.all, ordered = fewer, order(fewer, works.sizes)
        works.split()
        if not (outlived := updates.outlived_views(ordered)):
            return assemble(works, ordered)
        refused.update(lowered.makers[view] for view in outlived)
