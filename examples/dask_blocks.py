"""Maps a compiled function over a Dask array that is larger than a worker's memory limit.

An argument gives the array's size in MiB.
"""

import re
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import nbgraph as ng

MEBIBYTE = 2**20
LIMIT = 512 * MEBIBYTE


def entropy(logits):
    """Of each row's softmax. In NumPy it makes three more arrays of the block's size, and compiled it makes none."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    weights = np.exp(shifted)
    total = weights.sum(axis=1)
    return np.log(total) - (weights * shifted).sum(axis=1) / total


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def timed(function, logits):
    start = time.perf_counter()
    result = logits.map_blocks(function, drop_axis=1, dtype=logits.dtype).compute()
    return result, time.perf_counter() - start


def main(mebibytes=2048):
    compiled = ng.jit(entropy)
    logits = da.random.default_rng(0).random((256 * int(mebibytes), 1024), np.float32, chunks=(4096, -1))
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": LIMIT}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **settings) as cluster, Client(cluster) as client:
        timed(compiled, logits[:8192])  # the workers start up, and compile or load the kernels
        ours, our_time = timed(compiled, logits)
        peak = max(client.run(peak_bytes).values())
        theirs, their_time = timed(entropy, logits)

    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    assert peak < LIMIT
    print(f"{logits.nbytes // MEBIBYTE} MiB in {logits.npartitions} blocks, on workers of {LIMIT // MEBIBYTE} MiB:")
    print(f"no worker held more than {peak // MEBIBYTE} MiB")
    print(f"nbgraph {our_time:.1f} s, NumPy {their_time:.1f} s, both with the drawing of the numbers")


if __name__ == "__main__":
    main(*sys.argv[1:])
