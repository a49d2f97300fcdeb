"""The plain data of a file: dtypes, shapes, arrays, Python's values and containers."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.frontend.tracing.trees import Branch
from nbgraph.graph import Type
from nbgraph.memory.layout import Layout, native
from nbgraph.memory.order import own_order
from nbgraph.memory.views import address_of
from nbgraph.saving.codecs import (
    TEXT,
    Codec,
    Tables,
    choice,
    integer,
    mapping,
    nested,
    optional,
    record,
    require,
    sequence,
    union,
)

LARGEST = 1 << 56
"""No extent, stride or array is larger, so that the sum of a few cannot overflow a word."""

_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"

DTYPE = choice("dtype", {name: np.dtype(name) for name in _DTYPES.split()})
COUNT, OFFSET = integer(0, LARGEST), integer(-LARGEST, LARGEST)
EXTENTS, STRIDES, SHAPE = sequence(COUNT), sequence(OFFSET), sequence(optional(COUNT))
AXIS = integer(0, 63)
AXES = sequence(AXIS)
TYPE = record(Type, shape=SHAPE, dtype=DTYPE)
LAYOUT = record(Layout, shape=EXTENTS, strides=STRIDES, dtype=DTYPE, offset=OFFSET.unless(0))

_BIG_ENDIAN = {f"big-endian {name}": np.dtype(name).newbyteorder(">") for name in _DTYPES.split()}
_EITHER_ORDER = choice("dtype", _BIG_ENDIAN | {name: np.dtype(name) for name in _DTYPES.split()})
USERS_LAYOUT = record(Layout, shape=EXTENTS, strides=STRIDES, dtype=_EITHER_ORDER, offset=OFFSET.unless(0))
"""Of a user's memory. No value that is computed has a byte order."""

FLOAT = TEXT.converted(lambda number: repr(float(number)), float)  # JSON has no NaN and no infinity
BYTES = TEXT.converted(bytes.hex, bytes.fromhex)


def _scalar(fields: dict[str, Any]) -> np.generic:
    (number,) = np.frombuffer(fields["bits"], fields["dtype"])
    return number  # type: ignore[no-any-return]


SCALAR = mapping("field", dtype=DTYPE, bits=BYTES).converted(lambda x: {"dtype": x.dtype, "bits": x.tobytes()}, _scalar)

NUMBER_TYPES = {"bool": bool, "int": int, "float": float}
NUMBER_TYPES |= {f"numpy.{name}": np.dtype(name).type for name in _DTYPES.split()}


def usual(kind: Any) -> Any:
    """C's `long` and `long long` are both int64."""
    return np.dtype(np.dtype(kind).name).type if kind in (np.longlong, np.ulonglong) else kind


NUMBER_TYPE = choice("type", NUMBER_TYPES).converted(usual, usual)


def _block_of(array: np.ndarray, tables: Tables) -> int:
    """Views of all of one block, such as a matrix and its transpose, share it. Gaps are saved as zeros."""
    layout = Layout.of(array)
    low, high = layout.span()
    is_dense = high - low == array.nbytes and not layout.may_repeat and min(layout.strides, default=0) >= 0
    key = (address_of(array), array.nbytes, array.dtype) if is_dense else object()
    if key not in tables.numbers:
        tables.numbers[key] = len(tables.blocks)
        if is_dense:
            tables.blocks.append(np.asarray(array).transpose(own_order(layout)))
        else:
            tables.blocks.append(np.zeros(-((low - high) // array.itemsize), array.dtype))
            layout._with(layout.shape, layout.strides, -low).view(tables.blocks[-1])[...] = array
    return tables.numbers[key]


_PLACE = mapping("field", block=COUNT, layout=USERS_LAYOUT)


def _write_array(array: np.ndarray, tables: Tables) -> Any:
    _EITHER_ORDER.write(array.dtype, tables)
    layout = Layout(array.shape, array.strides, array.dtype, -Layout.of(array).span().low)
    return _PLACE.write({"block": _block_of(array.view(native(array.dtype)), tables), "layout": layout}, tables)


def _read_array(data: Any, tables: Tables) -> np.ndarray:
    place = _PLACE.read(data, tables)
    require(place["block"] < len(tables.blocks), "the number of an array in the file")
    return place["layout"].view(tables.blocks[place["block"]])  # type: ignore[no-any-return]


ARRAY = Codec(_write_array, _read_array)
"""With its strides, on which the order of a sum may depend."""


def _value(codec: Codec) -> Codec:
    return mapping("field", value=codec).converted(lambda value: {"value": value}, lambda fields: fields["value"])


def _kind_of(value: Any) -> type:
    return next((kind for kind in (np.generic, np.dtype) if isinstance(value, kind)), type(value))


_AS_IN_JSON = (type(None), bool, int, str)
_TAGGED = union(
    "value of type",
    {
        "float": (float, _value(FLOAT)),
        "bytes": (bytes, _value(BYTES)),
        "tuple": (tuple, _value(sequence(nested(lambda: LITERAL)))),
        "scalar": (np.generic, SCALAR),
        "dtype": (np.dtype, _value(DTYPE)),
        "type": (type, _value(NUMBER_TYPE)),
    },
    _kind_of,
)
LITERAL: Codec = Codec(
    lambda value, tables: value if type(value) in _AS_IN_JSON else _TAGGED.write(value, tables),
    lambda data, tables: data if type(data) in _AS_IN_JSON else _TAGGED.read(data, tables),
)
"""A value of Python's that cannot change."""


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> type:
    """It stands for the user's class, which a file cannot import. No module has it, so it says how it is pickled."""
    make: Any = collections.namedtuple
    kind = make(name, fields, rename=True)
    kind.__reduce__ = lambda self: (_remade, (name, fields, tuple(self)))
    return kind  # type: ignore[no-any-return]


def _remade(name: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return _named_tuple(name, fields)(*items)


def _named(__name__: str, _fields: tuple[str, ...], children: tuple[Any, ...]) -> Branch:
    require(len(_fields) == len(children), "an item for each field")
    return Branch(_named_tuple(__name__, _fields), None, children)


def _dict(keys: tuple[Any, ...], children: tuple[Any, ...]) -> Branch:
    require(len(set(keys)) == len(keys) == len(children), "an item for each key")
    return Branch(dict, keys, children)


def _plain(kind: type) -> Callable[..., Branch]:
    return lambda children: Branch(kind, None, children)


_ITEMS = sequence(nested(lambda: TREE)).of("children")
TREE: Codec = optional(
    union(
        "container",
        {
            "tuple": (tuple, record(_plain(tuple), items=_ITEMS)),
            "list": (list, record(_plain(list), items=_ITEMS)),
            "dict": (dict, record(_dict, keys=sequence(LITERAL), items=_ITEMS)),
            "named_tuple": (
                Branch,
                record(_named, name=TEXT.of("type.__name__"), fields=sequence(TEXT).of("type._fields"), items=_ITEMS),
            ),
        },
        lambda branch: branch.type if branch.type in (tuple, list, dict) else Branch,
    )
)
"""Containers, with `null` for each leaf."""


def leaf_count(tree: Branch | None) -> int:
    return 1 if tree is None else sum(map(leaf_count, tree.children))
