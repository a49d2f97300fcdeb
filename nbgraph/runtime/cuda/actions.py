"""A host step on a GPU's stream. It works on copies, and what it writes is uploaded."""

from collections.abc import Sequence

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray, assign
from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.schedule import Place, Step


def act(gpu: Gpu, step: Step, bases: Sequence[int]) -> np.ndarray | None:
    """Gives the array that the step adopts, if any. Other threads may use the device while the action runs."""

    def located(place: Place) -> DeviceArray:
        buffer, layout = place
        start = bases[buffer.base] + buffer.offset + layout.offset
        return DeviceArray(gpu, start, layout.shape, layout.strides, layout.dtype, None)

    action, operands = step.action, list(map(located, step.operands))
    assert action is not None
    with gpu:  # even with nothing to copy, it comes after the work before it
        gpu.synchronise()
    copies = [operand.to_numpy() for operand in operands]
    for copy in copies:
        copy.flags.writeable = action.writes_operands
    if action.adopts:
        return action.run(copies, [])
    before = [copy.tobytes() for copy in copies if action.writes_operands]
    results = [np.empty(layout.shape, layout.dtype) for _, layout in step.outputs]
    action.run(copies, results)
    for operand, copy, old in zip(operands, copies, before, strict=False):
        if copy.tobytes() != old:
            assign(operand, copy)
    for place, result in zip(step.outputs, results, strict=True):
        assign(located(place), result)
    return None
