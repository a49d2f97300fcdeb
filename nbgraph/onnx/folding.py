"""What follows from a network's weights alone is done once, so that every trace meets the very same arrays."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nbgraph.errors import Error
from nbgraph.frontend.tracing.captures import constant
from nbgraph.onnx.network import ABSENT, Graph, Network, Operation, Slot, frozen
from nbgraph.onnx.operators import RULES
from nbgraph.onnx.operators.normalisation import EPSILON

Constants = dict[Slot, Any]

_PRODUCTS = frozenset({"Conv", "Gemm", "MatMul"})
_LARGEST_FILLED = 2**29  # bytes


def folded(network: Network) -> Network:
    constants: Constants = {ABSENT: None, **network.constants}
    with np.errstate(all="ignore"):
        for graph in _graphs(network.graph):
            _join_log_sum_exp(graph)
        _drop_unused(network.graph, set())
        for graph in _graphs(network.graph):
            graph.operations = [each for each in graph.operations if not _evaluated(each, constants)]
        uses = Counter(network.graph.reads())
        for graph in _graphs(network.graph):
            _fill_weights(graph, constants)
            _merge_into_filters(graph, constants, uses)
    return Network(
        network.graph, {slot: constants[slot] for slot in network.graph.reads() if slot and slot in constants}
    )


def _graphs(graph: Graph) -> Iterator[Graph]:
    """From the outside in."""
    yield graph
    for operation in graph.operations:
        for body in operation.bodies.values():
            yield from _graphs(body)


def _join_log_sum_exp(graph: Graph) -> None:
    """Exporters write it out, as in a log softmax. As one operator it neither overflows nor loses small terms."""
    makers = {each.outputs[0]: each for each in graph.operations if each.inputs and each.outputs}
    for at, logarithm in enumerate(graph.operations):
        total = makers.get(logarithm.inputs[0]) if logarithm.operator == "Log" and logarithm.inputs else None
        terms = makers.get(total.inputs[0]) if total and total.operator == "ReduceSum" else None
        if total and terms and terms.operator == "Exp":
            name, inputs = "ReduceLogSumExp", (*terms.inputs, *total.inputs[1:])
            rule = RULES[name][0].function
            graph.operations[at] = replace(
                logarithm, operator=name, rule=rule, inputs=inputs, attributes=total.attributes
            )


def _drop_unused(graph: Graph, needed: set[Slot]) -> None:
    needed.update(graph.outputs)
    kept = []
    for operation in reversed(graph.operations):
        if not needed.isdisjoint(filter(None, operation.outputs)):
            kept.append(operation)
            needed.update(operation.inputs)
            for body in operation.bodies.values():
                _drop_unused(body, needed)
    graph.operations = kept[::-1]


def _is_inflated(array: Any) -> bool:
    """Whether it repeats a few numbers so often that loading must not write them out."""
    return array is not None and array.nbytes > _LARGEST_FILLED and 0 in array.strides


def _evaluated(operation: Operation, constants: Constants) -> bool:
    """One that fails stays. It may lie in a branch that is never taken, and else fails again in the first call."""
    if not operation.bodies and all(
        slot in constants and not _is_inflated(constants[slot]) for slot in operation.inputs
    ):
        with contextlib.suppress(Error, MemoryError):
            values = {slot: constants[slot] for slot in operation.inputs}
            operation.run(values)
            constants.update({slot: frozen(values[slot]) for slot in operation.outputs if slot})
            return True
    return False


def _fill_weights(graph: Graph, constants: Constants) -> None:
    """The compiler packs only a factor whose elements are all there, which those of ConstantOfShape are not."""
    for slot in (slot for each in graph.operations if each.operator in _PRODUCTS for slot in each.inputs[1:2]):
        if (weights := constants.get(slot)) is not None and 0 in weights.strides and not _is_inflated(weights):
            constants[slot] = np.frombuffer(weights.tobytes(), weights.dtype).reshape(weights.shape)


def _merge_into_filters(graph: Graph, constants: Constants, uses: Counter[Slot]) -> None:
    """A convolution takes over whatever scales and shifts its channels by constants, if nothing else reads it."""
    kept: list[Operation] = []
    convolutions: dict[Slot, int] = {}  # where each is among those, by its result
    for operation in graph.operations:
        source = next((slot for slot in operation.inputs[:2] if slot in convolutions and uses[slot] == 1), None)
        if source and (merged := _merged(kept[convolutions[source]], operation, constants)):
            kept[convolutions[source]] = merged
            convolutions[merged.outputs[0]] = convolutions[source]
            continue
        if _has_fixed_filters(operation, constants):
            convolutions[operation.outputs[0]] = len(kept)
        kept.append(operation)
    graph.operations = kept


def _has_fixed_filters(operation: Operation, constants: Constants) -> bool:
    if operation.operator != "Conv" or len(operation.inputs) not in (2, 3) or len(operation.outputs) != 1:
        return False
    if not all(slot and slot in constants for slot in operation.inputs[1:]):
        return False
    filters, *bias = (constants[slot] for slot in operation.inputs[1:])
    is_sound = filters.ndim > 2 and filters.dtype.kind == "f" and all(x.shape == filters.shape[:1] for x in bias)
    return is_sound and not _is_inflated(filters)


def _merged(convolution: Operation, follower: Operation, constants: Constants) -> Operation | None:
    x, slot, *bias_slot = convolution.inputs
    filters = constants[slot]
    if (line := _line_of(follower, convolution.outputs[0], filters, constants)) is None:
        return None
    scale, shift = (np.broadcast_to(each, len(filters)) for each in line)
    if not (np.isfinite(scale.astype(filters.dtype)).all() and np.isfinite(shift).all()):
        return None
    # Nothing reads the convolution's own result any more, so two new slots can be named after it.
    new_filters, new_bias = -2 * convolution.outputs[0], -2 * convolution.outputs[0] - 1
    factors = scale.astype(filters.dtype).reshape(-1, *[1] * (filters.ndim - 1))
    constants[new_filters] = filters if (scale == 1).all() else constant(filters * factors)
    constants[new_bias] = constant((sum(constants[each] for each in bias_slot) * scale + shift).astype(filters.dtype))
    return replace(convolution, inputs=(x, new_filters, new_bias), outputs=follower.outputs)


def _line_of(operation: Operation, source: Slot, filters: np.ndarray, constants: Constants) -> tuple[Any, Any] | None:
    """The scale and the shift that it gives to each channel of `source`, if that is all that it does."""
    others = [constants.get(slot) for slot in operation.inputs if slot != source]
    if len(operation.outputs) != 1 or any(each is None or each.dtype.kind != "f" for each in others):
        return None
    numbers: list[Any] = others
    if operation.operator == "BatchNormalization":
        is_plain = operation.inputs[0] == source and not operation.attributes.get("training_mode")
        epsilon = operation.attributes.get("epsilon", EPSILON)
        if is_plain and [each.shape for each in numbers] == [filters.shape[:1]] * 4 and isinstance(epsilon, float):
            weight, bias, mean, variance = (each.astype(np.float64) for each in numbers)
            scale = weight / np.sqrt(variance + epsilon)
            return scale, bias - mean * scale
    elif operation.operator in ("Add", "Mul") and len(numbers) == 1 and numbers[0].ndim <= filters.ndim:
        batch, channels, *places = (1,) * (filters.ndim - numbers[0].ndim) + numbers[0].shape
        if {batch, *places} == {1} and channels in (1, len(filters)):
            each = numbers[0].astype(np.float64).ravel()
            return (1.0, each) if operation.operator == "Add" else (each, 0.0)
    return None
