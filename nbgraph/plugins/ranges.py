"""`RangeChecker`: stops a call at its first NaN or infinity."""

import numpy as np

from nbgraph.errors import CheckError
from nbgraph.events import Event, StepFinished, StepStarted
from nbgraph.graph import Type
from nbgraph.plugins.notation import first_index
from nbgraph.plugins.steps import operands, results
from nbgraph.schedule import Buffer, Step, VarRecord

_NO_ID = -1


class RangeChecker:
    """Raises `CheckError` for an input that holds a NaN or an infinity, or at the first step that produces one.

    Constants may hold them. With `allow_infinity` it looks only for NaN.
    """

    def __init__(self, *, allow_infinity: bool = False) -> None:
        self._allow_infinity = allow_infinity

    def __call__(self, event: Event) -> None:
        if isinstance(event, StepStarted):
            for var in operands(event.step):
                if var.place and var.place.buffer.home == "input" and (fault := self._fault(event, var)):
                    raise _bad_input(var, var.place.buffer, fault)
        elif isinstance(event, StepFinished) and event.step.kind in ("kernel", "host"):
            for var in results(event.step) or _working_arrays(event.step):
                if fault := self._fault(event, var):
                    raise self._bad_result(event, var, fault)

    def _fault(self, event: StepStarted | StepFinished, var: VarRecord) -> str | None:
        if var.type.dtype.kind != "f" or (array := event.read(var)) is None:
            return None
        is_bad = np.isnan(array) if self._allow_infinity else ~np.isfinite(array)
        if var.id == _NO_ID and event.step.oprs[-1].kind == "MaxPool2d":
            is_bad &= array != -np.inf  # its padding
        if not is_bad.any():
            return None
        index = first_index(is_bad)
        return f"{array[index]} at index {index}"

    def _bad_result(self, event: StepFinished, var: VarRecord, fault: str) -> CheckError:
        step = event.step
        if step.oprs[-1].kind in ("Input", "Stateful"):  # it only copies one
            return _bad_input(var, step.reads[0], fault)
        lines = [f"RangeChecker: step {event.position}, {step.name}, produced {fault} of {var.name!r}."]
        data = {each.var.id: each.var for opr in step.oprs for each in opr.inputs if each.role == "data"}
        lines += (
            f"It reads the constant {operand.name!r}, which already has {found}."
            for operand in data.values()
            if _is_constant(operand) and (found := self._fault(event, operand))
        )
        if len(step.oprs) > 1:
            lines.append("The step fuses these operators. Compile with opt_level=0 to narrow it down to one.")
            lines += (f"    {opr.name}" + (f" at {opr.line.brief}" if opr.line else "") for opr in step.oprs)
        return CheckError("\n".join(lines), step.oprs[-1].line)


def _working_arrays(step: Step) -> list[VarRecord]:
    """Operators that are fused into another's preparations, such as its padding, leave their values in no var."""
    if len(step.oprs) == 1:
        return []
    name = f"{step.oprs[-1].name} working array"
    return [VarRecord(_NO_ID, name, Type(place.layout.shape, place.layout.dtype), place) for place in step.outputs]


def _is_constant(var: VarRecord) -> bool:
    return var.number is not None or (var.place is not None and var.place.buffer.home == "held")


def _bad_input(var: VarRecord, buffer: Buffer, fault: str) -> CheckError:
    return CheckError(
        f"RangeChecker: the input {var.name!r} has {fault}. No step produced it: it came in the call's array "
        f"{buffer.base - 1}, counting its arguments from 0 and then its shared values."
    )
