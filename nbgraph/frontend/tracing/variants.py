"""From a function and one call's arguments to a variant that serves every call like it."""

import contextlib
import dataclasses
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nbgraph import frontend
from nbgraph.backends.cpu.native import Recording, Signature, Variant
from nbgraph.errors import ArgumentError, InternalError, UnsupportedError
from nbgraph.frontend.randomness import forbid_random_draws
from nbgraph.frontend.reach import reach
from nbgraph.frontend.tracing.aliasing import Aliasing
from nbgraph.frontend.tracing.arguments import Arguments
from nbgraph.frontend.tracing.cells import ArgumentCell
from nbgraph.frontend.tracing.decisions import Decision
from nbgraph.frontend.tracing.made.attempts import Attempts, as_seen
from nbgraph.frontend.tracing.prelude import Prelude
from nbgraph.frontend.tracing.results import Results
from nbgraph.frontend.tracing.returning import Returned
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.graph import nodes_of
from nbgraph.primitives import Control, Held, Node, Value, VirtualGrad
from nbgraph.runtime.compiler import Source, compile_source
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import SharedSpan
from nbgraph.schedule import Output
from nbgraph.shields import shielded, unshielded


class Decider(NamedTuple):
    recording: Recording  # takes the variant's inputs, and changes none of them
    number: Any


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All that a trace's programs are compiled from. It refers to no tracer, so it outlives the trace."""

    source: Source
    bound: Mapping[Node, Node]  # what stands for plain arrays, and for arguments that are read from another's memory
    written: frozenset[int]  # the positions of arguments
    spans: Sequence[SharedSpan]
    decisions: Sequence[Decision]
    returned: Returned

    def recording(self, options: Options) -> Recording:
        return self.returned.present(self._recorded(self.source, options), len(self.source.inputs))

    def deciders(self, options: Options) -> tuple[Decider, ...]:
        """Plugins and allocators are for the function's own steps, so they do not see these."""
        if self.decisions and options.record_level == 2:
            raise UnsupportedError(
                "A shape depends on the data, so a call may need another trace, which record_level=2 forbids. "
                "Use record_level=1, or keep the full shape and choose with np.where."
            )
        deciders = []
        for value, number in self.decisions:
            quiet = dataclasses.replace(options, plugins=(), allocator=None, record_level=1, check_first_run=False)
            recording = self._recorded(dataclasses.replace(self.source, outputs=(Output(value),), effects=()), quiet)
            deciders.append(Decider(dataclasses.replace(recording, returns="single"), number))
        return tuple(deciders)

    def _recorded(self, source: Source, options: Options) -> Recording:
        recording, rest = compile_source(source, self.bound, options)
        if rest is not None:
            raise InternalError("A trace knows every shape, but this one takes several stages")
        return recording.sharing(self.spans) if self.spans else recording


class Traced(NamedTuple):
    signature: Signature  # that the call had. The variant's may demand more
    variant: Variant
    aliasing: Aliasing
    deciders: tuple[Decider, ...]  # the variant serves a call only if each of these in turn gives its number
    blueprint: Blueprint
    prelude: Prelude


def trace_variant(
    function: Callable[..., Any], arguments: Arguments, signature: Signature, options: Options, decided: Sequence[Any]
) -> Traced:
    trace, results, write_backs, bound = _attempted(function, arguments, decided)
    spans = _shared_spans(trace)
    if has_escaped := trace.has_escaped():  # the next call would start from what this one stored, so it is traced again
        trace.prelude.serve_once()
    source = Source(trace.inputs, tuple(results.outputs), (*trace.effects, *write_backs), trace._notes)
    if any(isinstance(node.operation, (VirtualGrad, Control)) for node in nodes_of(source.roots)):
        source = frontend.differentiation.finished(trace, source)
    bound.update({node: Node(capture.settle(), (), node.source) for node, capture in trace.captures.items()})
    for held in (bound[node].operation for node in trace.relied_on):
        if type(held) is Held:
            trace.prelude.require_unchanged(held.array)
    decisions = tuple(trace.decisions.made.values())
    blueprint = Blueprint(source, bound, frozenset(trace.written), spans, decisions, results.settle())
    recording = blueprint.recording(options)
    aliasing = Aliasing.of(arguments.arrays, trace.written, recording.held, 1 + len(source.inputs))
    variant = Variant(aliasing.demanded_of(signature), trace.prelude.function(), recording, apart=aliasing.apart)
    deciders = blueprint.deciders(options)
    if not has_escaped:
        trace.release()
    return Traced(signature, variant, aliasing, deciders, blueprint, trace.prelude)


def _shared_spans(trace: Trace) -> list[SharedSpan]:
    spans = []
    for cell in dict.fromkeys(trace.arguments[at]._cell for at in sorted(trace.written)):
        if isinstance(cell, ArgumentCell) and len(cell.members) > 1:
            members = {member.position: member.layout for member in cell.members}
            spans.append(SharedSpan(cell.span, members, frozenset(trace.written.intersection(members))))
    return spans


def _attempted(
    function: Callable[..., Any], arguments: Arguments, decided: Sequence[Any]
) -> tuple[Trace, Results, list[Value], dict[Node, Node]]:
    found, attempts = reach((function, *arguments.statics)), Attempts()
    while True:
        trace = Trace(decided, attempts.manner)
        try:
            with shielded(), trace.blocks, forbid_random_draws(found), trace.running(found):
                results = unshielded(_run, as_seen(function, trace.blocks, found), arguments, trace)
                return trace, results, *trace.write_backs()
        except Exception as error:
            attempts.after(error, trace.blocks, found)


def _run(function: Callable[..., Any], arguments: Arguments, trace: Trace) -> Results:
    stand_ins = trace.stand_ins(arguments.leaves)
    positional, keywords = arguments.rebuilt(stand_ins)
    try:
        results = Results(trace, function(*positional, **keywords), arguments.statics)
    except TypeError:
        _require_fitting_call(function, positional, keywords)
        raise
    after = Arguments.of(positional, keywords)
    if after.tree != arguments.tree or not all(map(operator.is_, after.leaves, stand_ins)):
        raise UnsupportedError(
            "The function changes a list or a dict among its arguments, which a compiled call cannot repeat. "
            "Copy the container first, and return the copy."
        )
    return results


def _require_fitting_call(function: Callable[..., Any], positional: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    with contextlib.suppress(ValueError):  # some builtins have no signature
        try:
            inspect.signature(function, follow_wrapped=False).bind(*positional, **keywords)
        except TypeError as error:
            raise ArgumentError(f"{getattr(function, '__name__', function)}(): {error}") from None
