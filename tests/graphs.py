"""What the tests of the runtime model share."""

import numpy as np

S1 = "cpu:0:1"


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


class Seen(dict):
    """`seen.lend(var)` is an output that leaves the var where it lies, and `seen[var]` is then its latest value."""

    def lend(self, var):
        return var, lambda array: self.update({var: array.copy()})


class TrackingAllocator:
    """Fills new and freed blocks with 0xFF, which is NaN, and knows for which vars it holds one."""

    def __init__(self):
        self.held, self.history, self.peak = {}, [], 0

    def allocate(self, var, nbytes, device):
        block = np.full(nbytes, 0xFF, np.uint8)
        self.held[id(block)] = var.name, block
        self.history.append(var.name)
        self.peak = max(self.peak, len(self.held))
        return block

    def release(self, block):
        del self.held[id(block)]
        block[:] = 0xFF

    @property
    def names(self):
        return [name for name, _ in self.held.values()]


def position(function, var):
    """Of the step that computes the var."""
    (found,) = (at for at, step in enumerate(function.sequence) if var.opr in step.oprs)
    return found
