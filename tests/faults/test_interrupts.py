"""Ctrl-C comes at one place after another of those where Python looks for signals, and the next call must work."""

import contextlib
import gc
import itertools
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import settings
from numpy import zeros

import nbgraph as ng
from nbgraph import shields
from nbgraph.frontend.tracing.trace import current_trace
from tests.faults.processes import run

ROUNDS = settings().max_examples
X = np.arange(6.0)


@pytest.fixture(autouse=True)
def lost_in_finalisers(monkeypatch):
    """Python reports an exception there and drops it. pytest would keep it, and so the traced function's arrays."""
    monkeypatch.setattr(sys, "unraisablehook", lambda lost: None)


def places_of(action, interrupt_at=None):
    """Python looks when a function begins and after a call of C. Gives those places, and whether it was interrupted."""
    places = []

    def watch(frame, event, _):
        if event in ("call", "c_return"):
            places.append((frame.f_code, frame.f_lasti))
            if len(places) - 1 == interrupt_at:
                signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt as error:
        return places, error
    finally:
        sys.setprofile(None)
    return places, None


def surroundings():
    hooks = signal.getsignal(signal.SIGINT), random._urandom, random.Random.seed
    return type(np), type(np.linalg), id(zeros), *hooks, gc.isenabled(), current_trace(), shields._shields.copy()


def interrupt_everywhere(prepare, files):
    """`prepare` gives an action, and a check for afterwards. Each place in these files is tried, and some others.

    With the long profile, each place in every file is.
    """
    files = files if ROUNDS < 1000 else ""
    for _ in range(2):  # the first fills caches
        places, _ = places_of(prepare()[0])
    ends = {*{x: at for at, x in enumerate(places)}.values(), *{x: at for at, x in [*enumerate(places)][::-1]}.values()}
    chosen = {at for at in ends if places[at][0].co_filename.removesuffix(".py").endswith(files)}
    assert len(chosen) > 10
    chosen |= set(random.Random(0).sample(range(len(places)), min(ROUNDS // 5, len(places))))
    before, caught = surroundings(), 0
    with ThreadPoolExecutor(1) as other_thread:  # to which a lock that this one has lost would not give way
        for at in sorted(chosen):
            action, check = prepare()
            _, error = places_of(action, at)  # it is kept, as a terminal keeps it, with all that it would finalise
            assert surroundings() == before, places[at]
            other_thread.submit(check).result(60)
            caught += error is not None
    assert caught > 0.9 * len(chosen)


def test_in_the_first_call_of_a_jitted_function():
    def prepare():
        scale = 2.0

        @ng.jit
        def function(x):
            result = zeros(6)
            result[...] = x * scale
            return result

        def check():
            nonlocal scale
            assert (function(X) == 2 * X).all()
            scale = 3.0
            assert (function(X) == 3 * X).all()

        return lambda: function(X), check

    interrupt_everywhere(prepare, ("jit", "variants", "collector", "shields", "blocks"))


def test_in_the_first_call_after_a_rebinding():
    graph, state = ng.Graph(), ng.Shared(np.zeros(6))
    function = graph.compile(graph.input("x", 6, "float64") + graph.shared(state))

    def check():
        for _ in range(2):
            assert (function(X) == X + state.value).all()
            state.value = state.value + 1

    def prepare():
        function(X)
        state.value = state.value + 1
        return lambda: function(X), check

    interrupt_everywhere(prepare, ("graph_function", "plans", "entry"))


def test_in_a_call_that_has_a_turn_stages_and_streams():
    graph, total, busy = ng.Graph(), np.zeros(1), []
    made, _ = ng.ops.input_callback(graph, lambda: X, (None,), "float64")
    there = ng.ops.inject_callback(ng.ops.copy(made, "cpu:0:1") * 2, lambda x: busy.append(threading.current_thread()))
    result = ng.ops.copy(there, "cpu") + made
    function = graph.compile(result, effects=[ng.ops.add_update(graph.shared(total), 1)], arena=ng.Arena())

    def check():
        before, count = total[0], len(busy)
        assert (function() == 3 * X).all()
        assert (total[0], len(busy)) == (before + 1, count + 1)

    interrupt_everywhere(lambda: (function, check), ("frames", "arena", "streams", "stepping", "host", "dynamic"))


def test_while_kernels_are_compiled(monkeypatch, tmp_path):
    ng.jit(lambda x: x + 1)(X)
    monkeypatch.setenv("NBGRAPH_CACHE_DIR", str(tmp_path))
    factors = itertools.count(10_000)

    def new_function():
        factor = next(factors)
        return ng.jit(lambda x: (x * factor, x[:3] - factor), threads=2), factor

    function, _ = new_function()
    function(X)
    function, _ = new_function()
    places, _ = places_of(lambda: function(X))
    fragile = ("binding/ffi.py", "compiler_lock.py", "threading.py", "backends/cache.py")
    for name in fragile:
        at = random.Random(0).choice([at for at, (code, _) in enumerate(places) if code.co_filename.endswith(name)])
        function, factor = new_function()
        assert isinstance(places_of(lambda: function(X), at)[1], KeyboardInterrupt)  # noqa: B023
        with ThreadPoolExecutor(1) as other_thread:
            assert (other_thread.submit(function, X).result(60)[0] == X * factor).all()
    assert not list(tmp_path.rglob("*.draft"))


def test_while_numba_is_imported():
    output = run(
        """
        def interrupt(event, arguments):
            if event == "import" and arguments[0] == "numba.core.registry" and not sent:
                sent.append(signal.raise_signal(signal.SIGINT))

        sent, factor = [], float(time.time_ns())  # no cache has this kernel
        sys.addaudithook(interrupt)
        function = ng.jit(lambda x: x * factor)
        try:
            function(np.ones(1))
        except KeyboardInterrupt:
            print("interrupted", function(np.ones(1))[0] == factor)
        """,
        NBGRAPH_CACHE_MEGABYTES="0",
    )
    assert output == ["interrupted", "True"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGALRM, signal.SIGTERM], ids=lambda number: number.name)
def test_a_handler_of_the_users_runs_at_once_in_a_traced_function_and_later_behind_a_shield(number):
    def traced(x):
        signal.raise_signal(number)
        log.append("traced")
        return x

    log = []
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, number, signal.signal(number, lambda *_: log.append("handled")))
        ng.jit(traced)(X)
        with shields.shielded():
            signal.raise_signal(number)
            log.append("shielded")
    assert log == ["handled", "traced", "shielded", "handled"]


def test_a_handler_that_a_traced_function_sets_stays():
    old = signal.getsignal(signal.SIGINT)
    ng.jit(lambda x: signal.signal(signal.SIGINT, print) and x)(X)
    assert signal.signal(signal.SIGINT, old) is print


def test_a_handler_that_c_code_has_set_stays(tmp_path):
    source = f"""
        import faulthandler
        faulthandler.register(signal.SIGINT, open({str(tmp_path / "stacks")!r}, "w"))
        with ng.shields.shielded():
            pass
        signal.raise_signal(signal.SIGINT)
        """
    run(source)
    assert "most recent call first" in (tmp_path / "stacks").read_text()


def test_a_child_hears_ctrl_c_though_it_was_forked_as_the_main_thread_raised_a_shield():
    source = """
        def fork():
            with ng.shields._gate:
                holding.set()
                while signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                    time.sleep(0.001)
                if not os.fork():
                    print(signal.getsignal(signal.SIGINT) is signal.default_int_handler, flush=True)
                    os._exit(0)
            os.wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        holding = threading.Event()
        threading.Thread(target=fork).start()
        holding.wait()
        with ng.shields.shielded():
            pass
        """
    assert run(source) == ["True"]
