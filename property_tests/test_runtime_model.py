"""Graphs with state, streams and callbacks do what the interpreter does, and their steps never race."""

import contextlib
import functools
import itertools
import re
from collections import Counter
from unittest import mock

import numpy as np
from hypothesis import given, settings

import nbgraph as ng
from nbgraph.backends.cpu.native import Frames, aligned_bytes, entry
from nbgraph.graph import nodes_of
from nbgraph.memory import Layout
from nbgraph.primitives import Input, Node, interpret
from nbgraph.runtime import arena
from nbgraph.runtime.compiler import plan_program
from nbgraph.runtime.options import Options
from nbgraph.testing.interpreter import POISON, interpreting_nests
from property_tests.stateful_graphs import WRITING, Built, matrix, recipes
from tests.graphs import TrackingAllocator

EXAMPLES = settings().max_examples
OPT_LEVELS = (0, 1, 2)
REFUSALS = "both the old and the new|follows from what add_update gives|cannot freeze"
CALLS = [(matrix(0), matrix(1)), (matrix(2), matrix(3)), (matrix(4), matrix(5))]


@contextlib.contextmanager
def poisoned_arenas():
    """Gives the function that fills every arena made inside with poison again."""
    blocks = []

    def poison():
        for block in blocks:
            block[:] = POISON

    def allocate(nbytes):
        blocks.append(aligned_bytes(nbytes))
        blocks[-1][:] = POISON
        return blocks[-1]

    frames = functools.partial(Frames, allocate)
    with mock.patch.object(entry, "Frames", frames), mock.patch.object(arena, "Frames", frames):
        yield poison


def observed(built, results):
    """All that one call has done. Kept arrays are read only now, when every block of the call could be free."""
    seen = {number: [array.tolist() for array in arrays] for number, arrays in built.seen.items()}
    return [array.tolist() for array in results], seen, [array.tolist() for array in built.arrays]


def interpreted(recipe):
    built, calls = Built(recipe), []
    for arguments in CALLS:
        given_arrays = {var._value: array for var, array in zip(built.inputs, arguments, strict=True)}
        wanted = [*built.outputs, *built.updates.values(), *built.effects]
        arrays = iter([array.copy() for array in interpret([var._value for var in wanted], given_arrays)])
        results = [next(arrays) for _ in built.outputs]
        for at in built.updates:
            built.arrays[at][...] = next(arrays)
        calls.append(observed(built, results))
    return calls


def assert_fired_in_order(built):
    """Each callback comes after those that its operands follow from. A shape alone orders nothing."""
    numbers, earlier = {token._value.node: number for number, token in built.tokens.items()}, {}
    for node in nodes_of(token._value for token in built.tokens.values()):
        operands = zip(node.operation.roles(len(node.inputs)), node.inputs, strict=True)
        earlier[node] = set().union(*(earlier[x.node] for role, x in operands if role in ("data", "order")))
        if node in numbers:
            assert earlier[node] <= set(built.fired[: built.fired.index(numbers[node])])
            earlier[node].add(numbers[node])


def compiled(recipe, **options):
    """What its calls do, or `None` if the graph is refused."""
    built, allocator, calls = Built(recipe), TrackingAllocator(), []
    try:
        with poisoned_arenas() as poison:
            function = built.compile(allocator=allocator, threads=1, **options)
            for arguments in CALLS:
                poison()
                built.fired.clear()
                copies = [array.copy() for array in arguments]
                calls.append(observed(built, function(*copies)))
                np.testing.assert_array_equal(copies, arguments)
                assert_fired_in_order(built)
    except ng.GraphError as error:
        assert not calls and re.search(REFUSALS, str(error))
        return None
    for program, *_ in function._latest():
        assert_free_of_races(program)
    built.seen.clear()
    assert not allocator.held
    return calls


def accesses(program, step):
    """The base and the span of all that it reads or writes, and whether it writes."""
    found = [(*place, False) for place in step.operands]
    found += [(*place, True) for place in (*step.changes, step.scratch) if place]
    for nest in step.nests:
        for load in nest.loads.values():
            if (access := nest.accesses[load.access]).buffer is not None:
                layout = Layout(nest.extents, access.strides, load.dtype, access.offset)
                found.append((program.buffers[access.buffer], layout, False))
    inner = [each for body in step.bodies for part in body for each in accesses(program, part)]
    return inner + [
        (buffer.base, buffer.offset + layout.span().low, buffer.offset + layout.span().high, writes)
        for buffer, layout, writes in found
        if layout.size
    ]


def assert_free_of_races(program):
    finished, latest = [], {}  # before each step starts, and on each stream
    for at, step in enumerate(program.steps):
        assert all(position < at for position in step.waits)
        direct = [*step.waits, *([latest[step.stream]] if step.stream in latest else [])]
        finished.append(set(direct).union(*(finished[position] for position in direct)))
        latest[step.stream] = at
    spans = [accesses(program, step) for step in program.steps]
    for first, second in itertools.combinations(range(len(spans)), 2):
        if first not in finished[second]:
            for (base, low, high, writes), (other, start, end, overwrites) in itertools.product(
                spans[first], spans[second]
            ):
                is_race = base == other and low < end and start < high and (writes or overwrites)
                assert not is_race, (program.steps[first], program.steps[second])


def planned(recipe, opt_level):
    """The first stage's program and whether more follow, with no kernel compiled. `None` if the graph is refused."""
    built = Built(recipe)
    source = built.source()
    layouts = map(Layout.of, [*CALLS[0], *(node.operation.state.value for node in source.inputs[2:])])
    bound = {
        node: Node(Input(node.types[0], node.operation.copy, layout), (), node.id)
        for node, layout in zip(source.inputs, layouts, strict=True)
    }
    try:
        return plan_program(source, bound, Options(opt_level=opt_level))
    except ng.GraphError:
        return None


def check_calls(recipe):
    expected = interpreted(recipe)
    outcomes = {
        (opt_level, record_level): compiled(recipe, opt_level=opt_level, record_level=record_level)
        for opt_level, record_level in itertools.product(OPT_LEVELS, (0, 1, 2))
    }
    is_accepted, is_frozen = outcomes[0, 0] is not None, outcomes[0, 2] is not None
    for (opt_level, record_level), outcome in outcomes.items():
        if record_level < 2 or outcome is not None or is_frozen:  # optimising may remove what stops a freeze
            assert outcome == (expected if is_accepted else None), (opt_level, record_level)


def check_nests(recipe):
    expected = interpreted(recipe)
    with interpreting_nests():
        outcomes = [compiled(recipe, opt_level=opt_level) for opt_level in OPT_LEVELS]
    assert outcomes == [outcomes[0] and expected] * len(OPT_LEVELS)


def check_plans(recipe):
    outcomes = [planned(recipe, opt_level) for opt_level in OPT_LEVELS]
    assert len({outcome is None for outcome in outcomes}) == 1
    for program, _ in filter(None, outcomes):
        assert_free_of_races(program)


@settings(max_examples=EXAMPLES // 4)
@given(recipe=recipes())
def test_calls_do_what_the_interpreter_does_at_every_level(recipe):
    check_calls(recipe)


@settings(max_examples=EXAMPLES)
@given(recipe=recipes(20))
def test_steps_on_the_same_bytes_are_ordered_and_no_level_refuses_more_than_another(recipe):
    check_plans(recipe)


@settings(max_examples=EXAMPLES // 2)
@given(recipe=recipes(14, [*WRITING, "put", "put", "scatter"] * 4))
def test_writes_that_fork_and_versions_that_are_read_late_do_what_the_interpreter_does(recipe):
    check_nests(recipe)


def test_the_generator_reaches_the_hard_cases():
    reached = Counter()

    @settings(max_examples=200, derandomize=True)
    @given(recipe=recipes())
    def count(recipe):
        if (outcome := planned(recipe, opt_level=0)) is None:
            reached["refused graph"] += 1
            return
        program, rest = outcome
        reached["stages"] += rest is not None
        for step in program.steps:
            opr, is_in_place = step.oprs[-1], any(place.buffer in step.reads for place in step.outputs)
            reached["wait"] += bool(step.waits)
            reached["kernel in place"] += is_in_place and step.kind == "kernel" and opr.name != "add_update"
            reached["operator in place"] += is_in_place and step.kind == "host"
            reads_updated = any(buffer.base in program.updated for buffer in step.reads)
            if reads_updated and opr.name in ("transpose", "index"):
                reached["granted view" if step.kind == "view" else "refused view"] += 1

    count()
    assert len(reached) == 7 and min(reached.values()) >= 2, reached
