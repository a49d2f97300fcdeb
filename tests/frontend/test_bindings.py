"""Which variables a function depends on, and when they count as rebound."""

import dataclasses
import functools
import sys
import textwrap
import types

import numpy as np
import pytest

from nbgraph.backends.cpu.native.records import UNBOUND, CellBinding, GlobalBinding
from nbgraph.frontend.bindings import find_bindings, holds

HELPER = "SCALE = 2\ndef helper(x): return x * SCALE\n"


def module_of(source, name="users_module", file=None, **variables):
    module = types.ModuleType(name)
    vars(module).update(variables, __file__=file or f"/project/{name}.py", functools=functools, np=np)
    exec(textwrap.dedent(source), vars(module))
    return module


def names(*roots):
    return sorted(binding.name for binding in find_bindings(*roots) if isinstance(binding, GlobalBinding))


def test_only_the_globals_that_are_read_are_bound_and_each_once():
    module = module_of(HELPER + "T = OTHER = 1\ndef f(x): return helper(x.T) * SCALE + SCALE")
    assert names(module.f, module.f, module.helper) == ["SCALE", "helper"]


def test_rebinding_is_judged_by_identity():
    module = module_of("TABLE = [1]\ndef f(x): return TABLE")
    bindings, table = find_bindings(module.f), module.TABLE
    table.append(2)
    assert holds(bindings)
    module.TABLE = list(table)
    assert not holds(bindings)
    module.TABLE = table
    assert holds(bindings)
    del module.TABLE
    assert not holds(bindings)


def test_shadowing_a_builtin_is_noticed():
    module = module_of("def f(x): return abs(x)")
    (binding,) = bindings = find_bindings(module.f)
    assert binding.value is UNBOUND
    assert holds(bindings)
    module.abs = abs
    assert not holds(bindings)


def test_a_cell_is_bound_once_even_while_empty():
    def first():
        return scale

    def second():
        return scale

    (empty,) = find_bindings(first, second)
    assert isinstance(empty, CellBinding)
    assert empty.value is UNBOUND
    assert holds([empty])
    scale = 2.0
    assert not holds([empty])
    bindings = find_bindings(first)
    assert holds(bindings)
    scale = 3.0
    assert not holds(bindings)


ROUTES = {
    "global": "def f(x): return helper(x)",
    "lambda": "def f(x): return (lambda: [helper(y) for y in x])()",
    "class body": "def f(x):\n class Local: scale = SCALE",
    "cell": "f = (lambda g: lambda x: g(x))(helper)",
    "default": "def f(x, g=helper): return g(x)",
    "keyword default": "def f(x, *, g=helper): return g(x)",
    "containers": "TABLE = {'a': [(helper,)]}\ndef f(x): return TABLE['a'][0][0](x)",
    "partial": "f = functools.partial(helper, 1)",
    "partial's argument": "f = functools.partial(lambda g, x: g(x), g=helper)",
    "lru_cache": "f = functools.lru_cache(helper)",
    "singledispatch": "f = functools.singledispatch(lambda x: x)\nf.register(int, helper)",
    "library decorator": "f = np.errstate(all='ignore')(helper)",
    "vectorize": "f = np.vectorize(helper)",
    "bound method": "class A:\n def m(self): return self.n()\n def n(self): return SCALE\nf = A().m",
    "callable object": "class A:\n def __call__(self): return SCALE\nf = A()",
    "base class": "class A:\n def m(self): return SCALE\nclass B(A):\n def __call__(self): super().m()\nf = B()",
    "operator": "class A:\n def __mul__(self, x): return SCALE\na = A()\ndef f(x): return a * x",
    "constructor": "class A:\n def __init__(self): self.scale = SCALE\ndef f(x): return A()",
    "property": "class A:\n p = property(lambda self: SCALE)\na = A()\ndef f(x): return a.p",
    "cached property": "class A:\n p = functools.cached_property(helper)\na = A()\ndef f(x): return a.p",
    "static method": "class A:\n m = staticmethod(helper)\ndef f(x): return A.m(x)",
    "class method": "class A:\n m = classmethod(helper)\ndef f(x): return A.m()",
    "attribute": "import types\na = types.SimpleNamespace(layers=[helper])\ndef f(x): return a.layers[0](x)",
    "slot": "class A: __slots__ = 'g', 'h'\na = A()\na.g = helper\ndef f(x): return a.g(x)",
    "getattr": "class A: g = helper\ndef f(x): return getattr(A, 'g')(x)",
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_helpers_global_is_found(route):
    module = module_of(HELPER + ROUTES[route])
    bindings = find_bindings(module.f)
    assert holds(bindings)
    module.SCALE = 3
    assert not holds(bindings)


def test_methods_that_are_never_named_are_left_out():
    module = module_of("""
        class Model:
            def __init__(self): self.size = SIZE
            def __call__(self, x): return self.step(x)
            def step(self, x): return x * RATE
            def plot(self): return FIGURE
        SIZE = 1
    """)
    assert names(module.Model()) == ["RATE"]


def test_a_dataclass_of_settings_costs_no_bindings():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        rate: float

    assert find_bindings(Settings(0.1)) == ()


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return tools.inner.helper(x)",
        "def f(x):\n import tools.inner\n return tools.inner.helper(x)",
        "def f(x):\n from tools.inner import helper\n return helper(x)",
        "def f(x):\n from .inner import helper\n return helper(x)",
    ],
)
@pytest.mark.parametrize("rebound", ["helper", "SCALE"])
def test_attributes_of_the_users_modules_are_bound(source, rebound, monkeypatch):
    inner = module_of(HELPER + "UNREAD = 1", "tools.inner")
    tools = module_of("", "tools", inner=inner)
    monkeypatch.setitem(sys.modules, "tools", tools)
    monkeypatch.setitem(sys.modules, "tools.inner", inner)
    bindings = find_bindings(module_of(source, tools=tools, __package__="tools").f)
    inner.UNREAD = 2
    assert holds(bindings)
    setattr(inner, rebound, None)
    assert not holds(bindings)


def test_a_module_may_be_an_argument():
    assert names(lambda xp, x: xp.helper(x), module_of(HELPER)) == ["SCALE", "helper"]


def test_libraries_are_not_entered():
    module = module_of("""
        import math, statistics
        from numpy import roll
        from pytest import approx
        from nbgraph.memory import plan
        def f(x): return np.linalg.norm(roll(x, 1)), math.pi, statistics.mean(x), approx(x), plan(x)
    """)
    assert names(module.f, np, np.roll, module.plan) == ["approx", "math", "np", "plan", "roll", "statistics"]
    assert not any(isinstance(binding, CellBinding) for binding in find_bindings(module.f))


def test_an_installed_package_is_entered_only_from_a_root_of_its_own():
    inner = module_of(HELPER, "shipped.inner", "/lib/site-packages/shipped/inner.py")
    source = "def f(x): return helper(x)"
    sibling = module_of(source, "shipped.outer", "/lib/site-packages/shipped/outer.py", helper=inner.helper)
    assert names(functools.partial(functools.lru_cache(sibling.f))) == ["SCALE", "helper"]
    assert names(module_of(source, helper=inner.helper).f) == ["helper"]


def test_a_script_named_like_a_standard_module_is_still_the_users():
    assert names(module_of(HELPER, "statistics").helper) == ["SCALE"]


def test_a_notebook_has_no_file_and_is_the_users():
    namespace = {"__name__": "__main__"}
    exec(HELPER, namespace)
    assert names(namespace["helper"]) == ["SCALE"]


def test_long_chains_and_cycles_end():
    count = 2 * sys.getrecursionlimit()
    module = module_of("\n".join(f"def f{index}(): f{(index + 1) % count}()" for index in range(count)))
    module.f0.__wrapped__ = module.f0
    assert len(find_bindings(module.f0)) == count


def test_none_of_the_users_code_runs():
    class Lazy:
        def __getattribute__(self, name):
            raise AssertionError(f"{name} was read")

    class Rows(list):
        def __iter__(self):
            raise AssertionError("it was iterated")

    module = module_of("def f(): return lazy.value, rows", lazy=Lazy(), rows=Rows([1]))
    assert {"lazy", "rows"} <= set(names(module.f, module.lazy))
