"""A program as text."""

from nbgraph.graph import Type
from nbgraph.schedule import Buffer, Program, Step

_LISTED_LINES = 6


def explain(program: Program) -> str:
    plan, count = program.plan, len(program.steps)
    text = [
        f"{count} step{'' if count == 1 else 's'}; arena of {plan.arena_bytes:,} bytes "
        f"(lower bound {plan.lower_bound_bytes:,}, {plan.unshared_bytes:,} with no reuse)"
    ]
    for position, step in enumerate(program.steps):
        text += _step(position, step, program)
    return "\n".join(text)


def _buffer(buffer: Buffer, program: Program) -> str:
    if buffer.home == "arena":
        return f"arena+{buffer.offset}"
    first = {"input": 1, "held": 1 + program.inputs, "result": 1 + program.inputs + len(program.held)}
    return f"{buffer.home} {buffer.base - first[buffer.home]}"


def _step(position: int, step: Step, program: Program) -> list[str]:
    buffer, layout = step.place
    flow = f"{Type(layout.shape, layout.dtype)} at {_buffer(buffer, program)}"
    if step.kind == "kernel":
        flow += ", in place" if buffer in step.reads else ""
        flow += f", from {', '.join(_buffer(read, program) for read in step.reads)}" if step.reads else ""
    lines = list(dict.fromkeys(opr.line for opr in step.oprs if opr.line))
    more = [f"and {len(lines) - _LISTED_LINES} more lines"] if len(lines) > _LISTED_LINES else []
    details = [flow, *(line.brief for line in lines[:_LISTED_LINES]), *more]
    return [f"{position:3} {step.kind:6} {step.name}", *(f"           {detail}" for detail in details)]
