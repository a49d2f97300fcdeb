"""Which of a step's vars hold their values while it runs."""

from nbgraph.schedule import Step, VarRecord


def can_read(step: Step, var: VarRecord) -> bool:
    """An operator may take several steps, and the arena keeps each operand only for those that read it."""
    return var.place is None or var.place.buffer.home != "arena" or var.place.buffer in step.reads


def writes(step: Step, var: VarRecord) -> bool:
    return var.place is not None and any(var.place.buffer is buffer for buffer, _ in step.outputs)


def operands(step: Step) -> list[VarRecord]:
    """The vars that it reads from memory."""
    data = (each.var for opr in step.oprs for each in opr.inputs if each.role == "data")
    return list({var.id: var for var in data if var.place is not None and can_read(step, var)}.values())


def results(step: Step) -> list[VarRecord]:
    """The vars that it leaves in memory."""
    return [var for opr in step.oprs for var in opr.outputs if writes(step, var)]
