"""Operators that NumPy has no name for. Each takes `device=`, and the pure ones work in `jit` and on plain arrays."""

from nbgraph.ops.arithmetic import Mode, elemwise, erf, fuse_mul_add3, gelu, relu, sigmoid, softmax
from nbgraph.ops.callbacks import inject_callback, input_callback, nop_callback, output_callback, virtual_dep
from nbgraph.ops.gradients import stop_gradient, virtual_grad
from nbgraph.ops.shapes import reduce_to, set_one_hot, shape_hint, shape_of
from nbgraph.ops.storage import add_update, copy, forward_dynamic, mark_dynamic, require_dynamic, sleep
from nbgraph.ops.windows import avg_pool2d, conv2d, max_pool2d

__all__ = [
    "Mode",
    "add_update",
    "avg_pool2d",
    "conv2d",
    "copy",
    "elemwise",
    "erf",
    "forward_dynamic",
    "fuse_mul_add3",
    "gelu",
    "inject_callback",
    "input_callback",
    "mark_dynamic",
    "max_pool2d",
    "nop_callback",
    "output_callback",
    "reduce_to",
    "relu",
    "require_dynamic",
    "set_one_hot",
    "shape_hint",
    "shape_of",
    "sigmoid",
    "sleep",
    "softmax",
    "stop_gradient",
    "virtual_dep",
    "virtual_grad",
]
