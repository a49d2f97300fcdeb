"""A fault that may end or wedge a process is met in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

_PREAMBLE = "import os, resource, signal, sys, threading, time, numpy as np, nbgraph as ng\n"


def start(source, cache=None, **variables):
    """With a `cache`, that is its folder of kernels."""
    environment = os.environ | variables | ({"NBGRAPH_CACHE_DIR": str(cache)} if cache else {})
    command = [sys.executable, "-W", "ignore", "-X", "faulthandler", "-c", _PREAMBLE + textwrap.dedent(source)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment, stdout=subprocess.PIPE, text=True)


def finish(process, status=0):
    """The words that it has printed."""
    try:
        output, _ = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output.split()


def run(source, cache=None, status=0, **variables):
    return finish(start(source, cache, **variables), status)
