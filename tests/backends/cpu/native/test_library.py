import pytest

from nbgraph.backends.cpu.native import cpython
from nbgraph.backends.cpu.native.library import compile_for
from nbgraph.backends.cpu.target import Target
from nbgraph.errors import UnsupportedError


def test_the_module_compiles_for_arm():
    assert compile_for(Target("aarch64-unknown-linux-gnu", "generic", ""))


def test_an_unknown_object_layout_is_refused(monkeypatch):
    monkeypatch.setattr(cpython.Array.dtype, "offset", cpython.Array.base.offset)
    with pytest.raises(UnsupportedError, match="ndarray"):
        cpython.check_layouts()
