import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 14), reason="its collector may have no generations")

WATCHING = """
import gc
import numpy as np
generations = []
gc.callbacks.append(lambda phase, info: phase == "start" and generations.append(info["generation"]))
"""


def run(script):
    subprocess.run([sys.executable, "-c", WATCHING + script], check=True)


def test_the_import_takes_few_collections_and_leaves_the_collector_as_it_was():
    run("import nbgraph; assert len(generations) < 5 and gc.isenabled(), generations")
    run("gc.disable(); import nbgraph; assert not generations and not gc.isenabled()")


def test_a_program_that_only_compiles_still_gets_full_collections():
    run("""
from nbgraph.runtime.collector import pausing_collector
generations.clear()
plan = pausing_collector(lambda: [[] for _ in range(3000)])
kept = [(plan(), set()) for _ in range(100)]  # only an allocation starts a collection
assert 2 in generations and generations.count(1) > 20, generations
""")


GROWING = """
import nbgraph as ng
graph = ng.Graph()
by_hand = graph.compile(graph.input("x", (None,), "float64") + 1)
function = {function}
function(np.ones(100))
arrays = [np.ones(size) for size in range(101, 161)]
gc.freeze()  # so that the little which is left makes a full collection due
gc.collect()
generations.clear()
"""


@pytest.mark.parametrize("function", ["ng.jit(lambda x: x * 2 + x.sum())", "by_hand"])
def test_a_new_shape_leaves_a_full_collection_to_the_program(function):
    run(
        GROWING.format(function=function)
        + """
for array in arrays:
    function(array)
assert 2 not in generations, generations
kept = [[] for _ in range(5000)]
assert 2 in generations, generations
"""
    )


def test_functions_that_come_and_go_are_still_collected():
    run(
        GROWING.format(function="by_hand")
        + """
import weakref
def called():
    function = ng.jit(lambda x: x * 2 + x.sum())
    for array in arrays[:3]:
        function(array)
    return weakref.ref(function)
references = [called() for _ in range(40)]
assert references[0]() is None
"""
    )


def test_an_inner_compilation_that_only_adds_does_not_excuse_the_outer():
    run("""
from nbgraph.runtime.collector import only_adds, pausing_collector
inner = pausing_collector(only_adds)
plan = pausing_collector(lambda: (inner(), [[] for _ in range(3000)]))
generations.clear()
kept = [(plan(), set()) for _ in range(100)]
assert 2 in generations, generations
""")
