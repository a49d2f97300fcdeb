"""Runs a program's steps with NumPy, on its planned arena, to test far more programs than LLVM has time for.

It also proves that no access leaves its memory, and that a step writes only what it declares.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from nbgraph.backends.cpu.native import HostCall
from nbgraph.loops.nest import Apply, Literal, Nest, Reduce
from nbgraph.loops.scalars import ABSORBING, CAST, FROM_BITS, FUNCTIONS, LOCATE, MULTIPLY_ADD, SWAP_BYTES
from nbgraph.memory import Layout
from nbgraph.memory.views import address_of, view_from
from nbgraph.runtime import compiler
from nbgraph.runtime.recording import ProgramRecording, array_at, common_fields, operands_of
from nbgraph.schedule import Place, Program, Step
from nbgraph.testing.copies import Stretch, stretches
from nbgraph.testing.hazards import Touch, addresses_in, require, require_independent_rows

POISON = 0xFF
"""What memory holds before it is written: NaN, or -1."""

_COMBINING = {"sum": np.add, "dot": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def run_program(program: Program, inputs: Iterable[np.ndarray]) -> list[np.ndarray]:
    results = [layout.view(np.empty(layout.nbytes, np.uint8)) for layout in program.results]
    _run(program, [None, *inputs, *program.held, *results])
    return results


def interpreting_nests() -> AbstractContextManager[object]:
    """Functions that are compiled inside get no machine code. All else about a call is as ever."""
    return mock.patch.object(compiler, "recording_of", _recording_of)


def _recording_of(program: Program, *_: object) -> ProgramRecording:
    call = HostCall(functools.partial(_run, program))
    fields: dict[str, Any] = {"arena_bytes": 0, "threads": 1, "releases_gil": False, "libraries": ()}
    return ProgramRecording(steps=(call,), **fields, **common_fields(program))


def _run(program: Program, owners: Sequence[Any]) -> None:
    with np.errstate(all="ignore"):
        _Machine(program, owners).run(program.steps)


class _Room(NamedTuple):
    """The memory that a base leads to. That of an input takes in the inputs that overlap it."""

    start: int  # the base's address
    low: int
    memory: np.ndarray


class _Machine:
    def __init__(self, program: Program, owners: Sequence[Any]) -> None:
        arena = np.full(program.plan.arena_bytes, POISON, np.uint8)
        blocks = [np.full(block.nbytes, POISON, np.uint8) for _, block in sorted(program.blocks.items())]
        self._program, self._bases = program, [arena, *map(np.asarray, owners[1:]), *blocks]
        self._inputs = self._bases[1 : 1 + program.inputs]
        self._rooms: dict[int, _Room] = {}
        for stretch in stretches(self._inputs):
            self._rooms.update({1 + at: self._room_in(stretch, self._inputs[at]) for at in stretch.members})
        for base in range(1 + program.inputs + len(program.held), len(owners)):
            self._room(base).memory[...] = POISON

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.kind == "loop":
                turns = 0
                while self._array(step.operands[0]):
                    self.run(step.bodies[0])
                    turns += 1
                require(step.count in (None, turns), "a loop takes another number of turns than it declares")
            elif step.kind == "branch":
                self.run(step.bodies[not self._array(step.operands[0])])
            elif step.action and (not step.action.is_conditional or self._array(step.operands[0])):
                adopted = step.action.run(operands_of(step, self._bases), list(map(self._array, step.outputs)))
                if adopted is not None:
                    self._bases[base := step.outputs[0].buffer.base] = np.asarray(adopted, order="C")
                    self._rooms.pop(base, None)
            for nest in step.nests:
                self._run_nest(nest, step)

    def _array(self, place: Place) -> np.ndarray:
        return array_at(place, self._bases, writeable=True)

    @staticmethod
    def _room_in(stretch: Stretch, array: np.ndarray) -> _Room:
        return _Room(address_of(array), stretch.low, stretch.memory)

    def _room(self, base: int) -> _Room:
        if base not in self._rooms:
            array = self._bases[base]
            start, (low, high) = address_of(array), Layout.of(array).span()
            self._rooms[base] = _Room(start, start + low, view_from(array, Layout((high - low,), None, np.uint8, low)))
        return self._rooms[base]

    @functools.cached_property
    def _writeable_elements(self) -> np.ndarray:
        inputs = (x for x in self._inputs if x.flags.writeable)
        return np.concatenate([addresses_in(Layout.of(x)).ravel() + address_of(x) for x in inputs])

    def _touch(self, buffer: int, layout: Layout, shifts: Sequence[np.ndarray]) -> tuple[Touch, np.ndarray, Any]:
        """With an array, and the key of the touched elements in it."""
        home = self._program.buffers[buffer]
        start, low, memory = self._room(home.base)
        layout = Layout(layout.shape, layout.strides, layout.dtype, layout.offset + start + home.offset)
        touch = Touch.of(buffer, layout, shifts[0] if shifts else None)
        require(low <= touch.low and touch.high <= low + memory.size, "an access leaves its memory")
        if touch.shift is None:
            return touch, np.ndarray(layout.shape, layout.dtype, memory, layout.offset - low, layout.strides), ...
        at_each_byte = np.ndarray(memory.size - layout.dtype.itemsize + 1, layout.dtype, memory, 0, (1,))
        return touch, at_each_byte, touch.addresses - low

    def _run_nest(self, nest: Nest, step: Step) -> None:
        require(not (nest.serial and nest.reductions), "a serial nest has a reduction")
        loads, stores = list[Touch](), list[Touch]()
        for indices in itertools.product(*(range(nest.extents[axis]) for axis in nest.serial)):
            at, values = dict(zip(nest.serial, indices, strict=True)), list[np.ndarray]()
            for op in nest.body:
                operands = [values[operand] for operand in op.operands]
                if isinstance(op, Apply):
                    value = _apply(op, operands)
                elif isinstance(op, Literal):
                    value = np.ndarray([1] * len(nest.extents), op.dtype, op.bits)
                elif isinstance(op, Reduce):
                    value = _reduce(op, operands, nest.extents)
                elif (buffer := nest.accesses[op.access].buffer) is None:
                    value = addresses_in(_layout(nest, op.access, op.dtype, at))
                else:
                    touch, array, key = self._touch(buffer, _layout(nest, op.access, op.dtype, at), operands)
                    value = array[key].copy()
                    loads.append(touch)
                require(value.dtype == op.dtype, "an operation gives another dtype than it declares")
                values.append(np.asarray(value))
            for store in nest.stores:
                value, *shifts = (values[operand] for operand in store.operands)
                require(all(shift.size == 1 for shift in shifts), "lanes do not share the shift of a store")
                buffer = nest.accesses[store.access].buffer
                assert buffer is not None
                touch, array, key = self._touch(buffer, _layout(nest, store.access, value.dtype, at), shifts)
                array[key] = value
                stores.append(touch)
        self._require_owned(step, stores)
        for buffer in {store.buffer for store in stores}:
            require_independent_rows(nest, loads, [store for store in stores if store.buffer == buffer])

    def _require_owned(self, step: Step, stores: Sequence[Touch]) -> None:
        owned = [
            [self._room(buffer.base).start + buffer.offset + end for end in layout.span()]
            for buffer, layout in filter(None, (*step.changes, step.scratch))
        ]
        for store in stores:
            is_declared = any(low <= store.low and store.high <= high for low, high in owned)
            require(is_declared, "a step does not declare what it writes")
        homes = [self._program.buffers[store.buffer].home for store in stores]
        require("held" not in homes, "a step writes to an array that the function only holds")
        if given := [store.addresses.ravel() for store, home in zip(stores, homes, strict=True) if home == "input"]:
            require(np.isin(np.concatenate(given), self._writeable_elements).all(), "a store goes between the elements")


def _layout(nest: Nest, access: int, dtype: np.dtype, at: Mapping[int, int]) -> Layout:
    """What an access reaches at these indices of the serial axes."""
    _, offset, strides = nest.accesses[access]
    shape = [n if strides[axis] and axis not in at else 1 for axis, n in enumerate(nest.extents)]
    return Layout(shape, strides, dtype, offset + sum(index * strides[axis] for axis, index in at.items()))


def _apply(op: Apply, operands: Sequence[np.ndarray]) -> np.ndarray:
    if op.function in FUNCTIONS or op.function == MULTIPLY_ADD:
        return np.asarray(FUNCTIONS.get(op.function, FUNCTIONS["fuse_mul_add3"]).reference(*operands))
    if op.function == CAST:
        return operands[0].astype(op.dtype)
    if op.function == FROM_BITS:
        return operands[0].astype(f"i{op.dtype.itemsize}").view(op.dtype)
    if op.function == SWAP_BYTES:
        return operands[0].byteswap().view(op.dtype)
    if op.function == LOCATE:
        index, extent, stride = operands
        return np.asarray(np.where((-extent <= index) & (index < extent), index % extent, extent - 1) * stride)
    a, b = operands
    return np.where(np.logical_and(a, b), a * b, 0) if op.function == ABSORBING["multiply"] else np.where(a, a / b, 0)


def _reduce(op: Reduce, operands: Sequence[np.ndarray], extents: Sequence[int]) -> np.ndarray:
    reduced = [n if axis in op.axes else 1 for axis, n in enumerate(extents)]
    *operands, _ = np.broadcast_arrays(*operands, np.empty(reduced, bool))
    if op.reduction.startswith("arg"):  # the reduced axes are adjacent, and their indices ascend
        shape = operands[0].shape
        merged = (*shape[: op.axes[0]], -1, *[1] * (len(op.axes) - 1), *shape[op.axes[-1] + 1 :])
        values, indices = (x.reshape(merged) for x in operands)
        return np.take_along_axis(indices, getattr(np, op.reduction)(values, op.axes[0], keepdims=True), op.axes[0])
    terms = operands[0] * operands[1] if op.reduction == "dot" else operands[0]
    wide = np.longdouble if op.dtype.kind == "f" else op.dtype
    return np.asarray(_COMBINING[op.reduction].reduce(terms, op.axes, wide, keepdims=True), op.dtype)
