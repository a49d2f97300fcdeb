"""`record_level=2`: what a frozen function may not have, and what it refuses afterwards."""

from collections.abc import Sequence

from nbgraph.backends.cpu.native import ArrayPattern, DictPattern, Entry, Pattern, SequencePattern, Signature
from nbgraph.errors import GraphError, ShapeError, SourceLine
from nbgraph.memory.layout import Layout
from nbgraph.runtime.compiler import Source
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.transforms import deciding_inputs, first_unknown


def _in_the_way(obstacle: str, line: SourceLine | None) -> GraphError:
    return GraphError(
        f"record_level=2 cannot freeze this function: {obstacle}. Change that, or use record_level=1.", line
    )


def require_known_shapes(source: Source) -> None:
    deciding = deciding_inputs(source.roots)
    for node in source.inputs:
        note = source.notes[node.source]
        if not node.types[0].is_concrete:
            raise _in_the_way(f"the input {note.var_name(0)!r} has the shape {node.types[0].shape}", note.line)
        if node in deciding:
            raise _in_the_way(f"a shape follows from the contents of the input {note.var_name(0)!r}", note.line)


def unknown_shape(rest: Source) -> GraphError:
    node = first_unknown(rest.roots) or rest.inputs[-1]
    note = rest.notes[node.source]
    return _in_the_way(f"the shape that {note.name} gives is known only when it runs", note.line)


def freeze(recording: ProgramRecording, entry: Entry) -> None:
    """Does now all that a first call would: it gets the arena, its pages, the table and the threads."""
    program = recording.program
    for step in program.steps:
        if step.kind != "source" and step.stream != program.streams[0]:
            raise _in_the_way(
                f"{step.name} runs on {step.stream}, and others on {program.streams[0]}", step.oprs[-1].line
            )
    dynamic = [
        opr
        for step in program.steps
        for opr in step.oprs
        if any(var.storage == "dynamic" for var in (*opr.outputs, *(each.var for each in opr.inputs)))
    ]
    if dynamic:
        culprit = next((opr for opr in dynamic if "dynamic" in opr.name or "_callback" in opr.name), dynamic[0])
        raise _in_the_way(f"{culprit.name} needs dynamic storage", culprit.line)
    entry.frames.reserve(recording.arena_bytes)
    entry.prepare(recording)


def require_frozen_layouts(names: Sequence[str], frozen: Sequence[Layout], given: Sequence[Layout]) -> None:
    for name, old, new in zip(names, frozen, given, strict=True):
        if new != old:
            parts = zip(Layout._fields, old, new, strict=True)
            what = next(f"{part} {wanted}, not {found}" for part, wanted, found in parts if wanted != found)
            raise ShapeError(
                f"The function is frozen with {name!r} of {what}. Give it an array like that, as "
                f"np.ascontiguousarray(array, '{old.dtype}') may make one, or compile with record_level=1."
            )


def another_call(frozen: Signature, given: Signature) -> ShapeError:
    """For a jitted function, which its first call freezes."""
    old, new = (", ".join(map(_described, signature.arguments)) for signature in (frozen, given))
    return ShapeError(
        f"The function is frozen for ({old}), and would have to be traced again for ({new}). Give it the same shapes, "
        "strides, static values and overlaps among the arrays that it writes to, or compile with record_level=1."
    )


def _described(pattern: Pattern) -> str:
    if isinstance(pattern, SequencePattern | DictPattern):
        return f"[{', '.join(map(_described, pattern.items))}]"
    return (
        f"{pattern.layout.dtype} {pattern.layout.shape}" if isinstance(pattern, ArrayPattern) else pattern.type.__name__
    )
