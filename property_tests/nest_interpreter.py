"""Runs a program's steps with NumPy, to test the scheduler on far more programs than LLVM has time for.

It also proves what a back end takes for granted: that no access leaves its memory, and that rows may run in any order.
"""

import contextlib
import functools
import itertools
from typing import NamedTuple
from unittest import mock

import numpy as np

from nbgraph.backends.cpu.native import HostCall
from nbgraph.loops.nest import Apply, Literal, Load
from nbgraph.loops.scalars import ABSORBING, CAST, FROM_BITS, FUNCTIONS, LOCATE, MULTIPLY_ADD
from nbgraph.memory import Layout
from nbgraph.memory.views import address_of, view_from
from nbgraph.runtime import compiler
from nbgraph.runtime.recording import ProgramRecording, array_at, common_fields, operands_of

POISON = 0xFF
_ANCHOR = np.empty(1)


def run_program(program, inputs):
    results = [layout.view(np.empty(layout.nbytes, np.uint8)) for layout in program.results]
    _Machine(program, [None, *inputs, *program.held, *results]).run(program.steps)
    return results


@contextlib.contextmanager
def interpreting_nests():
    """Functions that are compiled inside get no machine code. All else about a call is as ever."""

    def recording_of(program, *_):
        call = HostCall(lambda owners: _Machine(program, owners).run(program.steps))
        fields = {"arena_bytes": 0, "threads": 1, "releases_gil": False, "libraries": ()}
        return ProgramRecording(steps=(call,), **fields, **common_fields(program))

    with mock.patch.object(compiler, "recording_of", recording_of):
        yield


def _span(array):
    return tuple(address_of(array) + end for end in Layout.of(array).span())


def _at(layout):
    """The array whose first element lies at the address that the layout has as its offset."""
    return view_from(_ANCHOR, Layout(layout.shape, layout.strides, layout.dtype, layout.offset - address_of(_ANCHOR)))


def _numbers(shape, strides, start):
    return np.asarray(start + sum(map(np.multiply, np.indices(shape, sparse=True), strides)))


class _Touch(NamedTuple):
    """The elements that one access reaches at one index of the serial axes."""

    buffer: int | None
    layout: Layout  # from address 0
    shift: np.ndarray | int

    @property
    def addresses(self):
        return _numbers(self.layout.shape, self.layout.strides, self.layout.offset) + self.shift

    @property
    def span(self):
        if isinstance(self.shift, int):
            return self.layout.span()
        return self.addresses.min(), self.addresses.max() + self.layout.dtype.itemsize


class _Machine:
    def __init__(self, program, owners):
        arena = np.full(program.plan.arena_bytes, POISON, np.uint8)
        blocks = [np.full(block.nbytes, POISON, np.uint8) for _, block in sorted(program.blocks.items())]
        self.program, self.bases = program, [arena, *map(np.asarray, owners[1:]), *blocks]
        self.inputs = self.bases[1 : 1 + program.inputs]
        for result in self.bases[1 + program.inputs + len(program.held) : len(owners)]:
            view_from(result, Layout((result.nbytes,), None, np.uint8))[...] = POISON

    def run(self, steps):
        for step in steps:
            if step.kind == "loop":
                turns = 0
                while self._array(step.operands[0]):
                    self.run(step.bodies[0])
                    turns += 1
                assert step.count in (None, turns)
            elif step.kind == "branch":
                self.run(step.bodies[not self._array(step.operands[0])])
            elif step.action and (not step.action.is_conditional or self._array(step.operands[0])):
                adopted = step.action.run(operands_of(step, self.bases), list(map(self._array, step.outputs)))
                if adopted is not None:
                    self.bases[step.outputs[0].buffer.base] = np.asarray(adopted, order="C")
            with np.errstate(all="ignore"):
                for nest in step.nests:
                    self._run_nest(nest, step)

    def _array(self, place):
        return array_at(place, self.bases, writeable=True)

    def _room(self, buffer):
        """An input's base also leads to the inputs that overlap it."""
        span = _span(self.bases[buffer.base])
        runs = self._input_runs if buffer.home == "input" else ()
        return next(((low, high) for low, high in runs if low <= span[0] < high), span)

    @functools.cached_property
    def _input_runs(self):
        runs = [(0, 0)]
        for low, high in sorted(map(_span, self.inputs)):
            runs.append((runs[-1][0], max(high, runs.pop()[1])) if low < runs[-1][1] else (low, high))
        return runs

    @functools.cached_property
    def _writeable_elements(self):
        inputs = (x for x in self.inputs if x.flags.writeable)
        return np.concatenate([_numbers(x.shape, x.strides, address_of(x)).ravel() for x in inputs])

    def _touch(self, nest, at, number, dtype, shifts):
        access = nest.accesses[number]
        shape = [n if access.strides[axis] and axis not in at else 1 for axis, n in enumerate(nest.extents)]
        start = access.offset + sum(index * access.strides[axis] for axis, index in at.items())
        if access.buffer is None:
            return _Touch(None, Layout(shape, access.strides, dtype, start), 0)
        buffer = self.program.buffers[access.buffer]
        start += address_of(self.bases[buffer.base]) + buffer.offset
        touch = _Touch(access.buffer, Layout(shape, access.strides, dtype, start), shifts[0] if shifts else 0)
        (low, high), (first, end) = self._room(buffer), touch.span
        assert low <= first and end <= high, "an access leaves its memory"
        return touch

    @staticmethod
    def _memory(touch):
        """An array, and the key of the touched elements in it."""
        if isinstance(touch.shift, int):
            return _at(touch.layout), ...
        (low, high), dtype = touch.span, touch.layout.dtype
        return _at(Layout((high - low - dtype.itemsize + 1,), (1,), dtype, low)), touch.addresses - low

    def _run_nest(self, nest, step):
        assert not (nest.serial and nest.reductions)
        loads, stores = [], []
        for indices in itertools.product(*(range(nest.extents[axis]) for axis in nest.serial)):
            at, values = dict(zip(nest.serial, indices, strict=True)), []
            for op in nest.body:
                operands = [values[operand] for operand in op.operands]
                if isinstance(op, Load):
                    value = self._load(self._touch(nest, at, op.access, op.dtype, operands), loads)
                elif isinstance(op, Literal):
                    value = np.full([1] * len(nest.extents), op.value, op.dtype)
                else:
                    value = _apply(op, operands) if isinstance(op, Apply) else _reduce(op, operands, nest.extents)
                assert value.dtype == op.dtype
                values.append(np.asarray(value))
            for store in nest.stores:
                value, *shifts = (values[operand] for operand in store.operands)
                assert all(shift.size == 1 for shift in shifts), "lanes share the shift of a store"
                stores.append(self._touch(nest, at, store.access, value.dtype, shifts))
                array, key = self._memory(stores[-1])
                array[key] = value
        self._assert_owned(step, stores)
        for buffer in {store.buffer for store in stores}:
            _assert_independent_rows(nest, loads, [store for store in stores if store.buffer == buffer])

    def _load(self, touch, loads):
        if touch.buffer is None:
            return touch.addresses
        loads.append(touch)
        array, key = self._memory(touch)
        return array[key].copy()

    def _assert_owned(self, step, stores):
        owned = [_span(self._array(place)) for place in (*step.changes, step.scratch) if place]
        for store in stores:
            first, end = store.span
            assert any(low <= first and end <= high for low, high in owned), "a step does not declare what it writes"
        homes = [self.program.buffers[store.buffer].home for store in stores]
        assert "held" not in homes
        if given := [store.addresses.ravel() for store, home in zip(stores, homes, strict=True) if home == "input"]:
            assert np.isin(np.concatenate(given), self._writeable_elements).all(), "a store goes between the elements"


def _assert_independent_rows(nest, loads, stores):
    """An element that is stored belongs to one point of the axes that are not serial, which alone may load it.

    A store with no inner axis comes after the reductions of its row, so that whole row is one point.
    """
    spans = [store.span for store in stores]
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    near = [load for load in loads if load.span[0] < high and low < load.span[1]]
    apart = {*range(nest.rows), *(axis for store in stores for axis, n in enumerate(store.layout.shape) if n > 1)}
    shape = [n if axis in apart and axis not in nest.serial else 1 for axis, n in enumerate(nest.extents)]
    is_early = nest.reductions and len({nest.accesses[store.access].buffer for store in nest.stores}) > 1
    assert not (near and is_early), "a later phase may load what an earlier one has overwritten"
    if not (near or nest.serial or len(stores) > 1):
        assert all(store.layout.shape == tuple(shape) and not store.layout.may_repeat for store in stores)
        return
    points = np.arange(np.prod(shape, dtype=int)).reshape(shape)

    def bytes_of(touch):
        addresses, owners = np.broadcast_arrays(touch.addresses - low, points)
        each = np.arange(touch.layout.dtype.itemsize)
        return (addresses.reshape(-1, 1) + each).ravel(), owners.repeat(each.size)

    owner = np.full(high - low, -1, np.int32)
    for store in stores:
        places, owners = bytes_of(store)
        owner[places] = owners
    for touch in (*stores, *near):
        places, owners = bytes_of(touch)
        is_near = (places >= 0) & (places < owner.size)
        found = owner[places[is_near]]
        assert ((found == owners[is_near]) | (found < 0)).all(), "unsafe overwrite"
        is_declared = touch.buffer == nest.destination.buffer  # or else a back end may hoist the load
        assert is_declared or not nest.serial or (found < 0).all(), "a load is overwritten through another buffer"


def _apply(op, operands):
    if op.function == FROM_BITS:
        return operands[0].astype(f"i{op.dtype.itemsize}").view(op.dtype)
    if op.function == CAST:
        return operands[0].astype(op.dtype)
    if op.function == ABSORBING["multiply"]:
        return np.where(np.logical_and(*operands), np.multiply(*operands), 0)
    if op.function == ABSORBING["divide"]:
        return np.where(operands[0], np.divide(*operands), 0)
    if op.function == LOCATE:
        index, extent, stride = operands
        return np.asarray(np.where((-extent <= index) & (index < extent), index % extent, extent - 1) * stride)
    return np.asarray(FUNCTIONS["fuse_mul_add3" if op.function == MULTIPLY_ADD else op.function].reference(*operands))


def _reduce(op, operands, extents):
    shape = np.broadcast_shapes(*(x.shape for x in operands), [e if a in op.axes else 1 for a, e in enumerate(extents)])
    operands = [np.broadcast_to(x, shape) for x in operands]
    if op.reduction.startswith("arg"):  # the reduced axes are adjacent, and their indices ascend
        merged = (*shape[: op.axes[0]], -1, *[1] * (len(op.axes) - 1), *shape[op.axes[-1] + 1 :])
        values, indices = (x.reshape(merged) for x in operands)
        return np.take_along_axis(indices, getattr(np, op.reduction)(values, op.axes[0], keepdims=True), op.axes[0])
    terms = operands[0] * operands[1] if op.reduction == "dot" else operands[0]
    function = {"sum": np.add, "dot": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}[op.reduction]
    wide = np.longdouble if op.dtype.kind == "f" else op.dtype
    return function.reduce(terms, op.axes, wide, keepdims=True).astype(op.dtype)
