"""Operators that concern differentiation."""

from typing import Any

from nbgraph.frontend.eager import on_plain_arrays_too
from nbgraph.frontend.gradients import gradients
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import handles
from nbgraph.frontend.validation import require_target, require_variable
from nbgraph.frontend.var import Var, vars_of
from nbgraph.ops.placement import placeable
from nbgraph.primitives import Identity, VirtualGrad


@placeable
def stop_gradient(x: Any) -> Any:
    """A new array that equals `x`, and that gradients take for a constant. Nothing is copied for it."""

    def rule(given: Any) -> Handle:
        (operand,) = handles("stop_gradient", [given])
        result = operand._apply(Identity(stops_gradient=True))._laid_out_as(operand)
        return result._scalar_if(operand) if operand is given else result._as_scalar()

    result = on_plain_arrays_too("stop_gradient", rule, x)
    return result if isinstance(result, Handle) else result.copy("K")


@placeable
def virtual_grad(target: Var, wrt: Var) -> Any:
    """`gradients(target, wrt)` as one operator. It is expanded when compiled, and so sees what tools have replaced."""
    vars_of("virtual_grad", [target, wrt])
    require_target("virtual_grad", target)
    require_variable("virtual_grad", repr(wrt), wrt)
    if target.graph.eager or target.graph._is_in_body:
        return gradients(target, wrt, allow_intermediate=True)
    return target._apply(VirtualGrad(), wrt)
