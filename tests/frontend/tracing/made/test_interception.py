"""NumPy's creators are intercepted however they were imported, and nobody else notices."""

import concurrent.futures
import functools
import importlib
import pickle
import sys
import threading
import types

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.tracing.made.creators import CREATORS
from tests.compare import assert_same, assert_traces, noise, traced

X = noise(4)
REAL = types.MappingProxyType({name: getattr(np, name) for name in CREATORS})
FILL = "\n    a[1:] = x[:2]\n    return a"

STYLES = {
    "module": "import numpy\ndef f(x):\n    a = numpy.zeros(3)",
    "name": "from numpy import zeros\ndef f(x):\n    a = zeros(3)",
    "other name": "from numpy import ones as make\ndef f(x):\n    a = make(3)",
    "star": "from numpy import *\ndef f(x):\n    a = linspace(0, 1, 3) + mgrid[:3]",
    "module inside": "def f(x):\n    import numpy as np\n    a = np.zeros(3)",
    "name inside": "def f(x):\n    from numpy import zeros\n    a = zeros(3)",
    "local": "import numpy as np\ndef f(x):\n    a, = map(np.zeros, [3])",
    "closure": "import numpy as np\nmake = (lambda z: lambda: z(3))(np.zeros)\ndef f(x):\n    a = make()",
    "default": "import numpy as np\ndef f(x, make=np.zeros):\n    a = make(3)",
    "keyword default": "import numpy as np\ndef f(x, *, make=np.zeros):\n    a = make(3)",
    "partial": "import numpy, functools\nmake = functools.partial(numpy.full, 3)\ndef f(x):\n    a = make(1.0)",
    "dict": "import numpy as np\nmakers = {'z': [np.zeros]}\ndef f(x):\n    a = makers['z'][0](3)",
    "attribute": "import numpy as np\nclass C: pass\nc = C()\nc.make = np.zeros\ndef f(x):\n    a = c.make(3)",
    "unpacking": "import numpy as np\ndef f(x):\n    a = np.ndarray(*[3], **{})\n    a[0] = 0",
}


def module_of(source, **given):
    module = types.ModuleType("users")
    vars(module).update(given)
    exec(source, vars(module))
    return module


def stand_ins_in(module):
    cells = getattr(getattr(module, "make", None), "__closure__", None) or ()
    places = [*vars(module).values(), *(cell.cell_contents for cell in cells), *(module.f.__defaults__ or ())]
    places += [*(module.f.__kwdefaults__ or {}).values(), *getattr(module, "makers", {}).get("z", ())]
    places += [getattr(getattr(module, "make", None), "func", None), getattr(getattr(module, "c", None), "make", None)]
    return [each for each in places if type(each).__module__.startswith("nbgraph")]


def assert_numpy_is_untouched():
    assert type(np) is type(np.linalg) is types.ModuleType
    assert all(getattr(np, name) is real for name, real in REAL.items())


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_import_works_and_is_left_as_it_was(style):
    module = module_of(STYLES[style] + FILL)
    for _ in range(100):  # until Python has specialised its instructions
        module.f(X)
    assert_traces(module.f, X)
    assert not stand_ins_in(module)
    assert_numpy_is_untouched()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failed_trace_leaves_all_as_it_was(style, error):
    module = module_of(STYLES[style] + "\n    a[0] = x[0]\n    raise error", error=error)
    with pytest.raises(error):
        ng.jit(module.f)(X)
    assert not stand_ins_in(module)
    assert_numpy_is_untouched()


def test_a_helpers_module_and_an_argument_may_supply_the_creator():
    helper = module_of(STYLES["name"] + FILL)

    def function(x, xp, make):
        return helper.f(x), xp.zeros(4).__iadd__(x), make(4).__iadd__(x), make is np.ones, make == REAL["ones"]

    assert_traces(function, X, np, np.ones)
    assert_same(ng.jit(np.array)([X, X]), np.array([X, X]))


def test_a_module_that_is_first_imported_in_a_trace_keeps_real_things(tmp_path, monkeypatch):
    source = "from numpy import *\nTABLE = ones(3)\nKIND = type(TABLE)\ndef f(x):\n    a = zeros(3) + TABLE" + FILL
    (tmp_path / "imported_late.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "imported_late", raising=False)
    assert_traces(lambda x: importlib.import_module("imported_late").f(x), X)
    _, result = traced(lambda x: importlib.reload(sys.modules["imported_late"]).f(x), X)
    module = sys.modules.pop("imported_late")
    assert (result.shape, module.KIND, stand_ins_in(module)) == ((3,), np.ndarray, [])


def test_what_the_function_itself_rebinds_stays_so_and_is_real():
    module = module_of(
        "import numpy as np\nmake = np.zeros\ndef f(x):\n    global make\n    make(3)\n    make = np.ones"
    )
    traced(module.f, X)
    assert module.make is np.ones


def test_types_and_other_functions_keep_their_identity():
    def function(x, kind, reduction):
        same = kind is np.float64, x.dtype.type is np.float64, reduction is np.sum, np.sum is reduction
        pair = np.sum, np.exp
        return same, pair[0] is reduction, isinstance(pair[1], np.ufunc), isinstance(x[0], np.float64), np.float64(x[0])

    assert_traces(function, X, np.float64, np.sum)


def test_libraries_and_compiled_code_get_the_real_functions():
    def function(x):
        library = module_of(
            "import numpy as np\nf = lambda: np.zeros(3)", __file__="/site-packages/library.py", __name__="library"
        )
        made = library.f(), np.polynomial.polynomial.polyadd([1], [2]), np.random.default_rng(0).normal(size=3)
        return [type(each) is np.ndarray for each in made]

    assert traced(function, X)[1] == [True] * 3


def in_another_thread(work):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def test_another_thread_does_not_notice_a_trace():
    traces = []
    module = module_of(STYLES["name"] + "\n    traces.append(None)" + FILL, traces=traces)
    compiled, apply = ng.jit(module.f), ng.jit(lambda x, make: (traces.append(None), x + make(4))[1])
    want = compiled(X), apply(X, np.zeros)

    def bystander():
        assert np.zeros is REAL["zeros"] == module.zeros is not None
        assert pickle.loads(pickle.dumps(module.zeros)) is REAL["zeros"]
        assert type(np.zeros(3)) is type(module.zeros(3)) is type(np.float32(np.ones(2))) is np.ndarray
        np.testing.assert_equal((compiled(X), apply(X, module.zeros)), want)
        return len(traces)

    assert traced(lambda x: (module.f, in_another_thread(bystander))[1], X)[1] == 2
    compiled(X)
    assert len(traces) == 2


def test_a_function_that_is_compiled_beside_a_trace_is_not_traced_again_after_it():
    traces = []
    module = module_of(STYLES["name"] + "\n    traces.append(None)" + FILL, traces=traces)
    compiled = ng.jit(module.f)
    traced(lambda x: in_another_thread(lambda: compiled(X)), X)
    compiled(X)
    assert len(traces) == 1


def test_numba_compiles_a_name_that_a_trace_has_rebound():
    numba = pytest.importorskip("numba")
    module = module_of("from numpy import zeros\ndef f(n):\n    return zeros(n)")
    assert_same(traced(lambda x: in_another_thread(lambda: numba.njit(module.f)(2)), X)[1], np.zeros(2))


def test_threads_trace_at_once_and_end_in_any_order():
    module, inside, first_done = module_of(STYLES["name"] + FILL), threading.Barrier(3), threading.Event()

    def function(position, x):
        inside.wait(10)
        if position:
            assert first_done.wait(10)
        return module.f(x)

    def work(position):
        try:
            return ng.jit(functools.partial(function, position))(X)
        finally:
            first_done.set()

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for result in pool.map(work, range(3)):
            assert_same(result, module.f(X))
    assert not stand_ins_in(module)
    assert_numpy_is_untouched()


def test_numpy_can_be_patched_during_a_trace(monkeypatch):
    def function(x):
        with monkeypatch.context() as patch:
            patch.setattr(np, "zeros", len)
            return np.zeros(x)

    assert traced(function, X)[1] == 4
    assert_numpy_is_untouched()
