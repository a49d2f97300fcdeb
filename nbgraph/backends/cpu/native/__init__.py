"""The native side of a call: matching its arguments, allocating its results and replaying its steps.

`records` says what an `Entry` is told, and `tables` turns that into words. The code that reads them is one module
for all functions: `dispatch` finds a variant through `matching`, `execution` gives it memory from `frames` and
`recycling`, and `replay` walks its steps on one of the `stacks`, with the help of `threads`. `callables` lets a Python
object stand in front of all this at no cost in allocations.
"""

from nbgraph.backends.cpu.native.callables import NativeCallable
from nbgraph.backends.cpu.native.entry import Entry
from nbgraph.backends.cpu.native.frames import Frames, aligned_bytes
from nbgraph.backends.cpu.native.library import limit_default_threads
from nbgraph.backends.cpu.native.records import (
    UNBOUND,
    Apart,
    ArrayPattern,
    Binding,
    CellBinding,
    DictPattern,
    GlobalBinding,
    HostCall,
    Jump,
    KernelCall,
    NumberPattern,
    Owners,
    Pattern,
    Recording,
    Region,
    Result,
    Row,
    ScalarPattern,
    SequencePattern,
    Signature,
    StaticPattern,
    Variant,
)

__all__ = [
    "UNBOUND",
    "Apart",
    "ArrayPattern",
    "Binding",
    "CellBinding",
    "DictPattern",
    "Entry",
    "Frames",
    "GlobalBinding",
    "HostCall",
    "Jump",
    "KernelCall",
    "NativeCallable",
    "NumberPattern",
    "Owners",
    "Pattern",
    "Recording",
    "Region",
    "Result",
    "Row",
    "ScalarPattern",
    "SequencePattern",
    "Signature",
    "StaticPattern",
    "Variant",
    "aligned_bytes",
    "limit_default_threads",
]
