"""Tiers 1 and 3: what only a GPU adds to the runtime model. State that stays there, its streams, and mixed graphs."""

import io
import itertools
import random
import re
import time
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import nbgraph as ng
from nbgraph import ops
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.graph import Device, nodes_of
from nbgraph.memory import Layout
from nbgraph.runtime.arrays import on_host
from property_tests.programs import programs
from property_tests.stateful_graphs import Built, recipes
from property_tests.test_programs import built_by_hand
from property_tests.test_runtime_model import CALLS, REFUSALS, assert_fired_in_order, interpreted, observed
from tests.backends.cuda.devices import IS_SIMULATED, S1, TrackingAllocator, jit, needs_device
from tests.backends.cuda.test_calls import OnlyDLPack, only_interface, spy
from tests.compare import assert_same
from tests.graphs import TrackingAllocator as HostAllocator
from tests.graphs import noise

pytestmark = needs_device

DEVICES = ["cpu", "cuda", S1]
MOST_SIMULATED_ELEMENTS = 600


def uploaded_arrays(upload):
    """A table of bases is sent as `bytes`."""
    return sum(not isinstance(call.args[1], bytes) for call in upload.call_args_list)


def accumulator(state, **options):
    graph = ng.Graph()
    w, x = graph.shared(state), graph.input("x", 8, "float32")
    return w, graph.compile(ops.add_update(w, x * graph.constant(noise(8))) - x[::-1], device="cuda", **options)


@pytest.mark.parametrize("record_level", [0, 1, 2])
@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack, only_interface])
def test_a_shared_value_stays_resident_and_is_updated_in_place(wrap, record_level):
    resident, x, expected = ng.to_device(noise(8, seed=1)), ng.to_device(noise(8, seed=2)), noise(8, seed=1)
    w, function = accumulator(ng.Shared(wrap(resident)), record_level=record_level)
    with spy("upload") as upload, spy("download") as download:
        results = [function(x) for _ in range(3)]
    assert (uploaded_arrays(upload), download.call_count, function.address(w)) == (0, 0, resident.address)
    for result in results:
        expected += noise(8, seed=2) * noise(8)
        assert_same(result.to_numpy(), expected - noise(8, seed=2)[::-1])
    assert_same(resident.to_numpy(), expected)


def test_a_shared_value_may_be_rebound_between_the_host_and_the_device():
    state, x = ng.Shared(noise(8)), np.ones(8, np.float32)
    _, function = accumulator(state)
    for place, argument in itertools.product([ng.to_device, np.copy] * 2, [x, ng.to_device(x)]):
        state.value = array = place(x)
        for _ in range(2):
            assert type(function(argument)) is type(argument)
        assert_same(array if place is np.copy else array.to_numpy(), x + noise(8) + noise(8))


def test_an_input_that_is_the_resident_value_is_read_as_it_was():
    resident = ng.to_device(noise(8))
    _, function = accumulator(ng.Shared(resident))
    function(ng.to_device(noise(8)))
    old = resident.to_numpy()
    assert_same(function(resident).to_numpy(), old + old * noise(8) - old[::-1])


@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.parametrize(("writer", "reader"), list(itertools.product(DEVICES, repeat=2)))
def test_an_update_on_any_device_is_seen_on_any_other_and_spares_the_gaps(writer, reader, is_resident):
    graph, memory, expected = ng.Graph(), noise(12), noise(12)
    memory = ng.to_device(memory) if is_resident else memory
    w = graph.shared(memory.view(Layout((6,), (-8,), "float32", 44)) if is_resident else memory[::-2])
    before = ops.elemwise("multiply", w, 2, device=reader)
    after = ops.elemwise("negative", ops.add_update(w, before, device=writer), device=reader)
    function = graph.compile([before, after], device="cuda")
    for _ in range(2):
        old = expected[::-2].copy()
        expected[::-2] += old * 2
        np.testing.assert_array_equal(function(), [old * 2, -expected[::-2]])
    assert_same(memory.to_numpy() if is_resident else memory, expected)


def test_a_resident_value_is_refused_where_nothing_runs_on_a_gpu():
    graph, state = ng.Graph(), ng.Shared(noise(3))
    function = graph.compile(graph.shared(state) + 1)
    function()
    state.value = ng.to_device(noise(3))
    for refused in function, lambda: graph.compile(graph.shared(state) + 1):
        with pytest.raises(ng.DeviceError, match="lies on cuda:0, but the function runs on the CPU"):
            refused()
    with pytest.raises(ng.DeviceError, match="eager"):
        ng.Graph(eager=True).shared(state)
    with pytest.raises(ng.GraphError, match="overlap in memory"):
        graph.compile([ops.add_update(graph.shared(state), 1), graph.shared(state.value)], device="cuda")
    state.value = noise(3)
    assert_same(function(), noise(3) + 1)


@pytest.mark.parametrize("use", [np.add, lambda x, w: w * x, lambda x, w: x @ w, lambda x, w: x + np.exp(w)])
def test_a_gpu_array_in_a_closure_must_be_an_argument(use):
    w = ng.to_device(noise(3))
    with pytest.raises(ng.DeviceError, match="it as an argument"):
        jit(lambda x: use(x, w))(noise(3))


@pytest.mark.parametrize("device", DEVICES)
def test_out_may_lie_on_the_device_and_overlap_an_input(device):
    graph = ng.Graph()
    x = graph.input("x", 9, "float32")
    function = graph.compile(ops.elemwise("add", x[::-1], x[:1], device=device), device="cuda")
    for start in 12, 12, 9, 0, 5, 12:
        memory = ng.to_device(noise(24))
        argument, out = (memory.view(Layout((9,), None, "float32", 4 * at)) for at in (0, start))
        wrapped = only_interface(out)
        assert function(argument, out=wrapped) is wrapped
        assert_same(out.to_numpy(), noise(24)[8::-1] + noise(24)[0])
    assert_same(function(ng.to_device(noise(9)), out=noise(9)), noise(9)[::-1] + noise(9)[0])
    with pytest.raises(ng.DeviceError, match="C-contiguous"):
        function(argument, out=memory.view(Layout((9,), (8,), "float32")))


def test_a_function_for_the_cpu_may_have_steps_on_a_gpu_and_each_has_its_own_arena():
    graph = ng.Graph()
    x = graph.input("x", 16, "float32")
    here = x + 1
    there = ops.copy(here * 2, "cuda")
    function = graph.compile(ops.copy(-(there * there), "cpu") + here, opt_level=0)
    expected = -(((noise(16) + 1) * 2) ** 2) + (noise(16) + 1)
    assert_same(function(noise(16)), expected)
    assert_same(function(ng.to_device(noise(16))).to_numpy(), expected)
    assert [open_gpu(0).ordinal_of(function.address(var)) for var in (here, there)] == [None, 0]
    assert function._latest()[0].program.arenas == {None: 128, 0: 64}


def test_streams_wait_by_events_only_where_a_value_crosses_and_never_hold_up_the_caller():
    graph = ng.Graph()
    x = graph.input("x", 16, "float32")
    aside = ops.mark_dynamic(ops.mark_dynamic(x * 2), S1) + 1
    function = graph.compile([ops.mark_dynamic(x - 1) * aside, -aside], device="cuda", opt_level=0)
    for seed in range(3):
        resident, doubled = ng.to_device(noise(16, seed=seed)), noise(16, seed=seed) * 2
        with spy("synchronise") as synchronise, spy("download") as download, spy("order") as order, spy("mark") as mark:
            product, negative = function(resident)
        events = mark.call_count - order.call_count * IS_SIMULATED  # where an order is made of one
        assert (synchronise.call_count, download.call_count, order.call_count, events) == (0, 0, 2, 2)
        assert_same(product.to_numpy(), (noise(16, seed=seed) - 1) * (doubled + 1))
        assert_same(negative.to_numpy(), -(doubled + 1))


def test_a_block_is_not_reused_while_another_stream_reads_it():
    graph = ng.Graph()
    x = graph.input("x", 16, "float32")
    doubled = x * 2
    aside = ops.elemwise("negative", doubled, device=S1)
    later = ops.mark_dynamic(ops.mark_dynamic(ops.sleep(ops.virtual_dep(x, doubled), 0.05)))
    np.testing.assert_array_equal(graph.compile([aside, later], device="cuda")(noise(16)), [-2 * noise(16), noise(16)])


def test_a_function_may_have_another_stream_as_its_device():
    compiled = ng.jit(lambda x, n: (x - x.max()) * n, device=S1)
    for n in range(3):
        assert_same(compiled(ng.to_device(noise(9)), n).to_numpy(), (noise(9) - noise(9).max()) * n)


def test_an_allocator_must_give_memory_on_the_device_that_asks():
    graph, allocator = ng.Graph(), TrackingAllocator()
    y = ops.mark_dynamic(graph.input("x", 4, "float32"))
    with pytest.raises(ng.OptionError, match="16 bytes on cuda"):
        graph.compile(y + 1, device="cuda", allocator=HostAllocator())(noise(4))
    addresses = []
    lent = y, lambda _: addresses.extend(block.address for _, block in allocator.held.values())
    function = graph.compile([lent], device="cuda", allocator=allocator)
    function(noise(4))
    assert (addresses, allocator.held) == ([function.address(y)], {})


@pytest.mark.parametrize("device", ["cuda", S1])
def test_callbacks_give_host_arrays_and_keep_copies(device):
    graph, kept, arrays = ng.Graph(), [], [noise(2, 3), noise(3, 2).T]
    value, _ = ops.input_callback(graph, arrays.pop, (2, 3), "float32", device=device)
    function = graph.compile([], effects=[ops.output_callback(kept.append, value + 1)], device="cuda")
    function(), function()
    np.testing.assert_array_equal(kept, [noise(3, 2).T + 1, noise(2, 3) + 1])


def test_stages_keep_what_they_carry_on_the_device():
    graph, total = ng.Graph(), ng.to_device(np.zeros((), np.float32))
    x, w = graph.input("x", 20, "float32"), graph.shared(total)
    head = (x * 2)[: (x > 0).sum()]
    function = graph.compile(head + 1, effects=[ops.add_update(w, head.max())], device="cuda")
    expected, resident = (noise(20) * 2)[: (noise(20) > 0).sum()], ng.to_device(noise(20))
    with spy("download") as download:
        result = function(resident)
    assert {call.args[2] for call in download.call_args_list} == {8}
    assert_same(result.to_numpy(), expected + 1)
    assert_same(function(noise(20)), expected + 1)
    assert float(total) == 2 * expected.max()


@pytest.mark.parametrize("device", ["cuda", S1])
def test_a_dump_is_the_same_as_on_the_cpu(device):
    graph, texts = ng.Graph(), []
    x = graph.input("x", (2, 3), "float32", copy=True)
    y = ops.relu(x) * (np.broadcast_to(ops.mark_dynamic(x)[0:1], (2, 3)) + 2)
    for each in "cpu", device:
        with ng.plugins.TextIODump(text := io.StringIO(), print_addr=False) as dump:
            graph.compile(y, device=each, opt_level=0, record_level=0, plugins=[dump], check_first_run=True)(
                noise(2, 3)
            )
        texts.append(text.getvalue())
    assert texts[0] == texts[1]


def test_the_range_checker_names_a_step_on_a_gpu():
    compiled = jit(lambda x: np.sqrt(x) + 1, plugins=[ng.plugins.RangeChecker()], opt_level=0)
    with pytest.raises(ng.CheckError, match=r"SQRT, produced nan at index \(1,\)"):
        compiled(ng.to_device(np.array([1.0, -1.0])))
    assert compiled(np.array([1.0, 4.0])).tolist() == [2, 3]


def test_a_step_is_timed_until_its_stream_is_idle():
    gpu, log = open_gpu(0), []
    compiled, x = jit(lambda x: x + 1, plugins=[log.append]), ng.to_device(noise(3))
    with mock.patch.object(gpu, "synchronise", lambda *stream: log.append(time.perf_counter_ns())):
        compiled(x)
    at = next(at for at, event in enumerate(log) if isinstance(event, ng.events.StepFinished))
    assert log[at].start_ns <= log[at - 1] <= log[at].end_ns


@pytest.mark.parametrize("opt_level", [0, 2])
@settings(max_examples=settings().max_examples // (16 if IS_SIMULATED else 4))
@given(program=programs())
def test_random_graphs_on_random_devices_equal_numpy(opt_level, program):
    assume(not IS_SIMULATED or sum(each.value.size for each in program.expected) <= MOST_SIMULATED_ELEMENTS)
    graph, inputs, outputs = built_by_hand(program)
    nodes = nodes_of([var._value for var in outputs])
    choose = random.Random(len(nodes)).choice
    for node in nodes:
        graph._annotate(node, device=Device.parse(choose([*DEVICES, "cuda:0:2"])))
    function = graph.compile(list(outputs), inputs=inputs, opt_level=opt_level)
    program.check(function(*program.arguments.values()))


@settings(max_examples=settings().max_examples // (4 if IS_SIMULATED else 1))
@given(recipe=recipes(), chance=st.randoms(use_true_random=False))
def test_random_graphs_with_state_and_callbacks_do_what_the_interpreter_does(recipe, chance):
    built, expected = Built(recipe), interpreted(recipe)
    streams = [chance.choice(["cuda", *DEVICES, "cuda:0:2"]) for _ in range(3)]
    for node in nodes_of([var._value for var in (*built.outputs, *built.effects)]):
        if device := built.graph._notes[node.source].device:
            built.graph._annotate(node, device=Device.parse(streams[device.stream]))
    states = [var._value.node.operation.state for var in built.shared]
    for state in chance.sample(states, 2):
        state.value = ng.to_device(state.value)
    levels = {"opt_level": chance.choice([0, 2]), "record_level": chance.choice([1, 0])}
    place, allocator = chance.choice([ng.to_device, np.copy]), chance.choice([None, TrackingAllocator()])
    try:
        function = built.compile(device="cuda", allocator=allocator, check_first_run=chance.random() > 0.8, **levels)
        for arguments, wanted in zip(CALLS, expected, strict=True):
            built.fired.clear()
            results = function(*map(place, arguments))
            built.arrays = [on_host(state.value) for state in states]
            assert observed(built, map(on_host, results)) == wanted
            assert_fired_in_order(built)
    except ng.GraphError as error:
        assert re.search(REFUSALS, str(error))
    built.seen.clear()
    assert allocator is None or not allocator.held
