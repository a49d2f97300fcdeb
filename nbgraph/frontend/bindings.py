"""The globals and closure variables that a trace depends on: rebinding one of them makes it stale."""

from collections.abc import Iterable
from types import CellType

from nbgraph.backends.cpu.native.records import UNBOUND, Binding, CellBinding, GlobalBinding
from nbgraph.frontend.reach import reach


def find_bindings(*roots: object) -> tuple[Binding, ...]:
    """The variables that these functions and their helpers name, with their present values.

    A builtin's name is bound to `UNBOUND`, so that a global that comes to shadow it is noticed.
    """
    found = reach(roots)
    return (
        *(GlobalBinding(namespace, name, namespace.get(name, UNBOUND)) for namespace, name in found.variables),
        *(CellBinding(cell, _cell_value(cell)) for cell in found.cells),
    )


def holds(bindings: Iterable[Binding]) -> bool:
    """Whether every variable still refers to the very same object."""
    return all(_present_value(binding) is binding.value for binding in bindings)


def _present_value(binding: Binding) -> object:
    if isinstance(binding, GlobalBinding):
        return binding.namespace.get(binding.name, UNBOUND)
    return _cell_value(binding.cell)


def _cell_value(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND
