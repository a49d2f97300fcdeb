"""The Python that runs before a variant's kernels: arithmetic on the call's numbers, and the trace's assumptions.

Its source is made of our own templates and names. Whatever comes from the user lies in its namespace.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Run = Callable[..., tuple[float, ...] | None]


class Prelude:
    def __init__(self) -> None:
        self._parameters: list[str] = []
        self._statements: dict[str, None] = {}
        self._names: dict[str, str] = {}
        self._namespace: dict[str, Any] = {}
        self._constants: dict[object, str] = {}
        self._exports: dict[str, int] = {}
        self.specialised: set[str] = set()  # the parameters behind numbers whose values were needed
        self.unchanged: dict[str, tuple[np.ndarray, bytes]] = {}  # by the statements that require it
        self.serves_once = False

    def parameter(self) -> str:
        self._parameters.append(f"argument{len(self._parameters)}")
        return self._parameters[-1]

    def constant(self, value: object) -> str:
        """Equal numbers get one name, so that the turns of a loop make equal expressions."""
        key = (type(value), repr(value)) if isinstance(value, int | float | np.generic) else id(value)
        name = self._constants.setdefault(key, f"constant{len(self._constants)}")
        self._namespace[name] = value
        return name

    def assign(self, expression: str) -> str:
        name = self._names.setdefault(expression, f"number{len(self._names)}")
        self._statements[f"{name} = {expression}"] = None
        return name

    def require(self, condition: str) -> str:
        self._statements[statement := f"if not ({condition}): return None"] = None
        return statement

    def require_unchanged(self, array: np.ndarray) -> None:
        contents = array.tobytes()
        self.unchanged[self.require(f"{self.constant(array)}.tobytes() == {self.constant(contents)}")] = array, contents

    def serve_once(self) -> None:
        self.require(f"next({self.constant(iter([True]))}, False)")
        self.serves_once = True

    def export(self, expression: str) -> int:
        """Hands a number to the kernels, and gives its position among those."""
        return self._exports.setdefault(expression, len(self._exports))

    def arithmetic(self) -> tuple[list[str], dict[str, Any], list[str], list[str]]:
        """Its parameters, its constants, the statements that are about numbers alone, and its exports."""
        statements = [statement for statement in self._statements if statement not in self.unchanged]
        return self._parameters, self._namespace, statements, list(self._exports)

    def function(self) -> Run | None:
        """`None` if the kernels take the call's numbers as they are.

        An arithmetic error means that the variant does not apply. The new trace then meets it on the user's own line.
        """
        if not self._statements and list(self._exports) == self._parameters:
            return None
        statements = [*self._statements, f"return ({''.join(f'{export}, ' for export in self._exports)})"]
        lines = [
            f"def prelude({', '.join(self._parameters)}):",
            "  try:",
            *(f"    {statement}" for statement in statements),
            "  except (ArithmeticError, ValueError):",
            "    return None",
        ]
        namespace = dict(self._namespace)
        exec(compile("\n".join(lines), "<nbgraph prelude>", "exec"), namespace)
        function: Run = namespace["prelude"]
        return function
