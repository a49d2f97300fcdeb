"""The errors that nbgraph raises, and the user's source line that each of them names."""

import bisect
import builtins
import functools
import linecache
import os
import sys
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import NamedTuple

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"nbgraph", "numpy"}


class SourceLine(NamedTuple):
    """A line of the user's program."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" + (f": {text}" if (text := self.text) else "")

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    @property
    def brief(self) -> str:
        """Without the file's folder."""
        return str(self).removeprefix(os.path.dirname(self.file) + os.sep)


class StatedLine(SourceLine):
    """A place whose text is in no file: a node of a model, or a line that a saved function remembers."""

    text = ""

    @classmethod
    def of(cls, file: str, number: int, text: str) -> "StatedLine":
        line = cls(file, number)
        line.text = text
        return line


stated_line: ContextVar[SourceLine | None] = ContextVar("stated_line", default=None)
"""Where an interpreter is in the user's program, of which the stack knows nothing."""


@functools.cache
def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def users_line(own: int = 1) -> SourceLine | None:
    """The innermost line on the stack that belongs to none of nbgraph, NumPy and the standard library.

    `own` is the number of callers that are known to be nbgraph's, and need no look.
    """
    if (line := stated_line.get()) is not None:
        return line
    frame: FrameType | None = sys._getframe(own).f_back
    while frame is not None and is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return None if frame is None else _shared_line(frame.f_code.co_filename, _line_number(frame))


_shared_line = functools.lru_cache(maxsize=1024)(SourceLine)  # each operator of each variant keeps one
_LONG_CODE = 4096
_latest_code: list[tuple[CodeType, list[int], list[int]]] = []


def _line_number(frame: FrameType) -> int:
    """`f_lineno` searches from the start of the function, which for a generated one would take quadratic time."""
    if frame.f_lasti < _LONG_CODE:
        return frame.f_lineno
    found = _latest_code[:1]
    if not found or found[0][0] is not frame.f_code:
        spans = list(frame.f_code.co_lines())
        _latest_code[:] = found = [(frame.f_code, [end for _, end, _ in spans], [line or 0 for _, _, line in spans])]
    _, ends, lines = found[0]
    return lines[bisect.bisect_right(ends, frame.f_lasti)]


class Error(Exception):
    """The base of every error of nbgraph. `line` is the user's line that caused it."""

    node: int | None = None  # the id of the user's node whose inference raised it

    def __init__(self, message: str, line: SourceLine | None = None) -> None:
        super().__init__(message)
        self.line = line or users_line()

    def __str__(self) -> str:
        return f"{self.args[0]}\n  at {self.line}" if self.line else str(self.args[0])


class ShapeError(Error, ValueError):
    """Shapes do not fit the operator, or an array does not fit its input."""


class AxisError(ShapeError, np.exceptions.AxisError):
    """An axis is out of range."""


class DTypeError(Error, TypeError):
    """A dtype is unsupported, or does not fit the operator."""


class IndexingError(Error, IndexError):
    """An index is out of range or malformed."""


class DomainError(Error, ValueError):
    """A value lies outside what the operator accepts, such as a negative integer exponent."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular, or has another property that a factorisation cannot do with."""


class DivisionError(DomainError, ZeroDivisionError):
    """A Python number is divided by zero."""


class RangeError(Error, builtins.OverflowError):
    """A Python number does not fit the dtype that it must take."""


class LayoutError(Error, ValueError):
    """A layout or a lifetime is malformed, or reaches outside its buffer."""


class UnsupportedError(Error, TypeError):
    """The program uses something that nbgraph cannot compile."""


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """An ndarray has this attribute, but a traced value does not."""


class TraceError(Error, TypeError):
    """A traced value is used where its contents are needed, or outside its trace."""


class ArgumentError(Error, TypeError):
    """A call has missing, extra or unusable arguments."""


class GraphError(Error, ValueError):
    """Vars, inputs or outputs do not make up one valid graph."""


class FormatError(Error, ValueError):
    """A file or a model is truncated, corrupt, or of a newer format."""


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""


class OptionError(Error, ValueError):
    """An option is unknown or has an invalid value."""


class DeviceError(Error, RuntimeError):
    """A device is missing, or cannot do what was asked."""


class OutOfMemoryError(Error, MemoryError):
    """An arena or a result does not fit in memory."""

    def __new__(cls, *arguments: object) -> "OutOfMemoryError":
        return Exception.__new__(cls, *arguments)  # Dask calls this by name, and MemoryError's refuses our class


class ReadOnlyError(Error, ValueError):
    """An array that a call must write to cannot be written."""


class ReentryError(Error, RuntimeError):
    """A function that takes turns is called from inside a call that has the turn."""


class CheckError(Error, RuntimeError):
    """A check that the user asked for, such as `check_first_run`, has found a fault."""


class InternalError(Error, RuntimeError):
    """One of nbgraph's own checks failed: a fault in nbgraph, not in the user's program."""
