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
