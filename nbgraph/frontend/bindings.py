"""The globals and closure variables that a trace depends on: rebinding one of them makes it stale."""

from collections.abc import Iterable
from types import CellType
from typing import Any

from nbgraph.backends.cpu.native.records import UNBOUND, Binding, CellBinding, GlobalBinding
from nbgraph.frontend.reach import reach
from nbgraph.frontend.tracing.made.interception import original


def find_bindings(*roots: object) -> tuple[Binding, ...]:
    """The variables that these functions and their helpers name, with their present values.

    A builtin's name is bound to `UNBOUND`, so that a global that comes to shadow it is noticed.
    """
    found = reach(roots)
    return (
        *(GlobalBinding(namespace, name, _global_value(namespace, name)) for namespace, name in found.variables),
        *(CellBinding(cell, _cell_value(cell)) for cell in found.cells),
    )


def holds(bindings: Iterable[Binding]) -> bool:
    """Whether every variable still refers to the very same object."""
    return all(_present_value(binding) is binding.value for binding in bindings)


def _present_value(binding: Binding) -> object:
    if isinstance(binding, GlobalBinding):
        return _global_value(binding.namespace, binding.name)
    return _cell_value(binding.cell)


def _global_value(namespace: dict[str, Any], name: str) -> object:
    """A trace that has put a stand-in there for the time being has rebound nothing."""
    return original(namespace.get(name, UNBOUND))


def _cell_value(cell: CellType) -> object:
    try:
        return original(cell.cell_contents)
    except ValueError:
        return UNBOUND
