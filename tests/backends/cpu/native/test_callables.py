import abc
import copy
import gc
import types
import weakref

import pytest

from nbgraph.backends.cpu.native import Entry, NativeCallable
from tests.backends.cpu.native.test_threads import run_script


class Abstract(NativeCallable, abc.ABC):
    __slots__ = ("__dict__", "__weakref__")

    @abc.abstractmethod
    def method(self): ...


class Function(Abstract):
    def __init__(self, target):
        self.__call__ = target

    def __get__(self, instance, owner=None):
        return self if instance is None else types.MethodType(self, instance)

    def method(self):
        return self


def arguments_of(*positional, **keywords):
    return positional, keywords


def test_a_call_goes_to_the_latest_target():
    function = Function(len)
    for target in (arguments_of, Entry(arguments_of).function) * 2:
        function.__call__ = target
        assert function.__call__ is target
        assert function(1, self=2) == function(*[1], **{"self": 2}) == ((1,), {"self": 2})
        assert copy.copy(function)(1) == ((1,), {})


def test_a_call_may_replace_its_own_target():
    def miss():
        function.__call__ = lambda: "second"
        gc.collect()
        return "first"

    function = Function(Entry(miss).function)
    assert [function(), function()] == ["first", "second"]


def test_subclasses_are_ordinary_classes():
    class Owner:
        bound = Function(Entry(arguments_of).function)

    owner = Owner()
    assert owner.bound(1) == ((owner, 1), {})
    Owner.bound.note = 1
    assert vars(Owner.bound.method()) == {"note": 1}
    with pytest.raises(TypeError, match="abstract"):
        Abstract()
    with pytest.raises(AttributeError):
        NativeCallable()()


def test_a_cycle_through_the_target_is_collected():
    function = Function(len)
    function.__call__ = Entry(function.method).function
    assert function() is function
    function = weakref.ref(function)
    gc.collect()
    assert function() is None


def test_nothing_is_linked_for_a_target_that_is_not_an_entry():
    output = run_script(
        """
        from nbgraph.backends.cpu.native.library import linked_library
        from tests.backends.cpu.native.test_callables import Function
        print(Function(len)("four"), linked_library())
        """
    )
    assert output == ["4", "None"]
