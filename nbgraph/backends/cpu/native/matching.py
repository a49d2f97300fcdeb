"""Whether a call is one that a variant accepts, and whether the names that it was traced with still hold.

`==` may run any Python code, which may change the containers under inspection. So what is taken from a list or a
dict is retained, and their sizes are not trusted from one item to the next.
"""

from nbgraph.backends.cpu.ir import BOOL, I32, I64, Code, Pointer, Variable, Vector
from nbgraph.backends.cpu.native.cpython import (
    SWAPPED,
    Array,
    Cell,
    DType,
    List,
    Object,
    Objects,
    Tuple,
    exception_is,
)
from nbgraph.backends.cpu.native.routines import Flag, Routine
from nbgraph.backends.cpu.native.tables import BindingRow, Form, PatternRow, VariantRow

_EQUAL = 2  # Py_EQ


def _require(condition: Vector) -> None:
    """Answer no unless this holds."""
    with condition.code.when(~condition, likely=False):
        condition.code.finish(condition.code.constant(False, BOOL))


def _yes(code: Code) -> Vector:
    return code.constant(True, BOOL)


def _require_layout(code: Code, pattern: PatternRow, array: Array) -> None:
    actual, wanted = array.dtype, DType.of(pattern.value)
    with code.when(~actual.equals(wanted), likely=False):
        same_order = (actual.byte_order == SWAPPED) == (wanted.byte_order == SWAPPED)
        _require((actual.kind == wanted.kind) & (actual.itemsize == wanted.itemsize) & same_order)
    _require((array.ndim == pattern.count) & (array.flags & pattern.flags == pattern.flags))
    with code.loop(0, pattern.count) as index:
        axis = pattern.axes.nth(index)
        _require((array.shape[index] == axis.extent) & ((array.strides[index] ^ axis.stride) & axis.stride_mask == 0))


@Routine
def _matches_static(code: Code, pattern: PatternRow, value: Object) -> Flag:
    """A comparison that raises counts as unequal. Only the likes of `KeyboardInterrupt` stay set."""
    _require(value.type.equals(pattern.type))
    equal: Vector = code.call("PyObject_RichCompareBool", I32, value, pattern.value, code.constant(_EQUAL, I32))
    with code.when(equal < 0, likely=False):
        with code.when(exception_is(code, "Exception")):
            code.call("PyErr_Clear", None)
    return equal > 0


@Routine
def _matches_list(code: Code, pattern: PatternRow, value: List, leaves: Objects) -> Flag:
    with code.loop(0, pattern.count) as index:
        _require(value.length == pattern.count)
        item = Objects.on_stack(code, 1)
        item[0] = value.items.item(index).retain()
        matched = _match_each(code, pattern.parts.nth(index), item, code.word(1), leaves)
        item.release(1)
        _require(matched)
    return value.length == pattern.count


@Routine
def _matches_dict(code: Code, pattern: PatternRow, value: Object, leaves: Objects) -> Flag:
    position, pair = code.stack_words(1), Objects.on_stack(code, 2)
    position[0] = 0
    _require(code.call("PyDict_Size", I64, value) == pattern.count)
    with code.loop(0, pattern.count) as index:
        _require(code.call("PyDict_Next", I32, value, position, pair, pair.after(1)) != 0)
        key, item = pair.item(0).retain(), pair.item(1).retain()
        matched = _match_each(code, pattern.parts.nth(2 * index), pair, code.word(2), leaves)
        key.release()
        item.release()
        _require(matched)
    return _yes(code)


@Routine
def _match_each(code: Code, patterns: PatternRow, values: Objects, count: Vector, leaves: Objects) -> Flag:
    with code.loop(0, count) as index:
        pattern, value = patterns.nth(index), values.item(index)
        form = pattern.form
        _require((form == Form.STATIC) | value.type.equals(pattern.type))
        with code.branch(form <= Form.VALUE, likely=True) as (leaf, otherwise):
            with leaf:
                with code.when(form == Form.ARRAY):
                    _require_layout(code, pattern, Array.of(value))
                leaves[pattern.leaf] = value.retain()
            with otherwise:
                with code.when((form == Form.STATIC) & ~value.equals(pattern.value)):
                    _require(_matches_static(code, pattern, value))
                with code.when(form == Form.TUPLE):
                    _require(Tuple.of(value).length == pattern.count)
                    _require(_match_each(code, pattern.parts, Tuple.of(value).items, pattern.count, leaves))
                with code.when(form == Form.LIST):
                    _require(_matches_list(code, pattern, List.of(value), leaves))
                with code.when(form == Form.DICT):
                    _require(_matches_dict(code, pattern, value, leaves))
    return _yes(code)


@Routine
def matches(
    code: Code, variant: VariantRow, arguments: Objects, positional: Vector, keywords: Tuple, leaves: Objects
) -> Flag:
    """Each of `leaves` ends up null or retained, whatever the answer."""
    with code.loop(0, variant.leaf_count) as index:
        leaves[index] = 0
    _require(positional == variant.argument_count - variant.keyword_count)
    with code.branch(keywords.is_null, likely=True) as (none, some):
        with none:
            _require(variant.keyword_count == 0)
        with some:
            _require(keywords.length == variant.keyword_count)
            _require(_match_each(code, variant.keywords, keywords.items, keywords.length, leaves))
    return _match_each(code, variant.arguments, arguments, variant.argument_count, leaves)


@Routine
def bindings_hold(code: Code, first: BindingRow) -> Flag:
    cursor: Variable[Pointer] = Variable(first)
    with code.forever() as checking:
        binding = BindingRow.of(cursor.value)
        checking.leave_if(binding.holder.is_null)
        with code.branch(binding.name.is_null) as (in_cell, in_namespace):
            with in_cell:
                _require(Cell.of(binding.holder).contents.equals(binding.value))
            with in_namespace:
                value = Object.returned_by(code, "PyDict_GetItemWithError", binding.holder, binding.name)
                _require(value.equals(binding.value))
        cursor.value = binding.nth(1)
    return _yes(code)
