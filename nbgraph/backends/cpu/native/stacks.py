"""The stacks on which kernels run. A product takes up to a megabyte, and a caller's thread may have far less.

A call takes one off a list for each segment, and puts it back, under the GIL. So there are as many as segments have
ever run at once, and only the pages that kernels have used are in memory.
"""

import numpy as np

from nbgraph.backends.cpu.ir import Code, Pointer
from nbgraph.backends.cpu.ir.pointer import WORD
from nbgraph.backends.cpu.native.cpython import Array, Object
from nbgraph.backends.cpu.native.frames import aligned_bytes
from nbgraph.backends.cpu.native.structs import Link, Struct

STACK_BYTES = 2 * 2**20


class Stack(Struct):
    """It lies above the first frame. The list of idle stacks begins with one that has no frames."""

    next_idle: Link["Stack"] = Link()
    top = Link(Pointer)

    @classmethod
    def lease(cls, code: Code) -> "Stack":
        """Null if there is no memory for another."""
        idle = cls.of(code.symbol("stacks"))
        with code.when(idle.next_idle.is_null, likely=False):
            owner = Array.of(Object.known(code, "new_stack").call(code.null, 0))  # which is never released
            with code.when(~owner.is_null):
                cls.of(owner.data).give_back()
        stack = idle.next_idle
        with code.when(~stack.is_null, likely=True):
            idle.next_idle = stack.next_idle
        return stack

    def give_back(self) -> None:
        idle = self.of(self.code.symbol("stacks"))
        self.next_idle = idle.next_idle
        idle.next_idle = self

    def enter(self) -> None:
        """All that this routine calls from now on runs here.

        It reserves the distance from the thread's stack to this one, which may be negative. Unlike an assignment to
        the stack pointer, that is something that LLVM knows how to return from on every processor.
        """
        here: Pointer = self.code.call("llvm.stacksave.p0", Pointer)
        self.top = self.code.stack_words((here.address - self.address) // WORD)  # stored, or it would be dropped


def new_stack() -> np.ndarray:
    """The bytes of its `Stack`, which keep the rest alive."""
    header = aligned_bytes(STACK_BYTES + Stack.size)[STACK_BYTES:]
    header.fill(0)
    return header
