"""Many threads in one function, and threads with small stacks."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend import jit
from nbgraph.runtime import plans
from nbgraph.runtime.collector import pausing_collector
from tests.faults.processes import run


@pytest.fixture
def hasty_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def centred(x):
    return x - x.sum()


def by_hand(**options):
    graph = ng.Graph()
    return graph.compile(centred(graph.input("x", (None,), "float64")), **options)


FUNCTIONS = {
    "jitted": lambda: ng.jit(centred),
    "by hand": by_hand,
    "stepped on one arena": lambda: by_hand(record_level=0, arena=ng.Arena()),
}


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_threads_with_shapes_of_their_own_push_out_each_others_plans(kind, hasty_switches, monkeypatch):
    monkeypatch.setattr(jit, "_MOST_VARIANTS", 3)
    monkeypatch.setattr(plans, "_MOST_PLANS", 3)
    function = FUNCTIONS[kind]()

    def work(number):
        for turn in range(40):
            x = np.arange(200.0 + 64 * (number + turn // 10)) + turn
            np.testing.assert_array_equal(function(x), centred(x))
            if turn == 20 + number and kind == "jitted":
                function.clear()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert type(np) is type(sys) and gc.isenabled()


def test_compilations_that_overlap_without_end_let_the_collector_run():
    inside, done = threading.Event(), threading.Event()
    second = threading.Thread(target=pausing_collector(lambda: (inside.set(), done.wait())))
    assert not pausing_collector(lambda: (second.start(), inside.wait()) and gc.isenabled())()
    is_enabled = gc.isenabled()
    done.set(), second.join()
    assert is_enabled and gc.isenabled()


def test_products_run_on_threads_with_small_stacks():
    output = run(
        """
        from concurrent.futures import ThreadPoolExecutor
        x = np.arange(512.0 * 512).reshape(512, 512) % 7
        expected, start = x @ (x + 1), threading.Barrier(4)
        function = ng.jit(lambda x: x @ (x + 1), threads=1)
        function.compile(x)
        threading.stack_size(64 * 1024)
        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(lambda _: (start.wait(), (function(x) == expected).all())[1], range(4)))
        """
    )
    assert output == ["True"] * 4
