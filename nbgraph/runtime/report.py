"""A program as text and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from nbgraph.graph import Type
from nbgraph.memory import Plan
from nbgraph.schedule import Buffer, OprRecord, Program, Step, VarRecord

_LISTED_LINES = 6


def explain(program: Program, then: Sequence[Step] = ()) -> str:
    plan, steps = program.plan, (*program.steps, *then)
    text = [
        f"{len(steps)} step{'' if len(steps) == 1 else 's'}; arena of {plan.arena_bytes:,} bytes "
        f"(lower bound {plan.lower_bound_bytes:,}, {plan.unshared_bytes:,} with no reuse)"
    ]
    for position, step in enumerate(steps):
        text += _step(position, step, program)
    return "\n".join(text)


def whereabouts(buffer: Buffer, program: Program) -> str:
    if buffer.home == "arena":
        return f"arena+{buffer.offset}"
    counts = {"input": program.inputs, "held": len(program.held), "result": len(program.results), "dynamic": 0}
    earlier = list(counts.values())[: list(counts).index(buffer.home)]
    return f"{buffer.home} {buffer.base - 1 - sum(earlier)}"


def _step(position: int, step: Step, program: Program) -> list[str]:
    flow = [f"{Type(layout.shape, layout.dtype)} at {whereabouts(buffer, program)}" for buffer, layout in step.outputs]
    if step.kind != "view" and step.reads:
        flow += ["in place"] * any(buffer in step.reads for buffer, _ in step.outputs)
        flow.append(f"from {', '.join(whereabouts(read, program) for read in step.reads)}")
    flow += [f"after step {waited}" for waited in step.waits]
    lines = list(dict.fromkeys(opr.line for opr in step.oprs if opr.line))
    more = [f"and {len(lines) - _LISTED_LINES} more lines"] if len(lines) > _LISTED_LINES else []
    details = [", ".join(flow), *(line.brief for line in lines[:_LISTED_LINES]), *more]
    title = f"{position:3} {step.kind:6} {step.name}" + ("" if step.device == "cpu" else f" on {step.device}")
    title += "" if step.count is None else f", {step.count:,} turns"
    text = [title, *(f"           {detail}" for detail in details if detail)]
    for heading, body in zip(("then:", "else:"), step.bodies, strict=False):
        text += [f"           {heading}"] * (step.kind == "branch")
        text += (f"        {line}" for at, inner in enumerate(body) for line in _step(at, inner, program))
    return text


def to_json(steps: Sequence[Step], programs: Sequence[Program], plan: Plan) -> str:
    records = [record for program in programs for record in program.vars.values()]
    by_id = {record.id: record for record in sorted(records, key=lambda record: record.place is not None)}
    document = {
        "sequence": list(map(_entry, steps)),
        "vars": [_var(record) for _, record in sorted(by_id.items())],
        "plan": {name: getattr(plan, name) for name in ("arena_bytes", "lower_bound_bytes", "unshared_bytes")},
    }
    return json.dumps(document, indent=1)


def _entry(step: Step) -> dict[str, Any]:
    entry = {"name": step.name, "kind": step.kind, "device": step.device, "oprs": list(map(_opr, step.oprs))}
    return {**entry, "bodies": [list(map(_entry, body)) for body in step.bodies]} if step.bodies else entry


def _opr(opr: OprRecord) -> dict[str, Any]:
    return {
        "id": opr.id,
        "name": opr.name,
        "priority": opr.priority,
        "inputs": [{"var": each.var.id, "role": each.role} for each in opr.inputs],
        "outputs": [var.id for var in opr.outputs],
        "line": opr.line and {"file": opr.line.file, "number": opr.line.number},
    }


def _var(var: VarRecord) -> dict[str, Any]:
    entry = {
        "id": var.id,
        "name": var.name,
        "shape": var.type.shape,
        "dtype": str(var.type.dtype),
        "storage": var.storage,
    }
    if var.place is None:
        return entry
    buffer, layout = var.place
    return {**entry, "home": buffer.home, "offset": buffer.offset + layout.offset, "strides": layout.strides}
