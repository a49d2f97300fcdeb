"""Counts the allocations that calls make, where `tracemalloc` would only show those that outlive them."""

import ctypes
import functools
import gc

from nbgraph.backends.cpu.ir import I32, I64, Module, Pointer
from nbgraph.backends.cpu.target import host_target
from nbgraph.backends.cpu.toolchain import Library, object_code

_DOMAINS = range(3)  # raw, memory and object
_HOOKS = {"malloc": (I64,), "calloc": (I64, I64), "realloc": (Pointer, I64)}
_ALLOCATOR_WORDS = 5  # a context, the three functions above, and `free`

# The count, the thread that is watched, and then each domain's own allocator.
_state = (ctypes.c_int64 * (2 + len(_DOMAINS) * _ALLOCATOR_WORDS))()


def _original(code, domain):
    return code.symbol("state") + 8 * (2 + domain * _ALLOCATOR_WORDS)


def _define_hook(module, domain, place, name):
    code, arguments = module.function(f"{name}_{domain}", Pointer, Pointer, *_HOOKS[name])
    state = code.symbol("state")
    with code.when(code.call("pthread_self", I64) == state[1]):
        state[0] += 1
    code.finish(code.call(_original(code, domain).pointer(place), Pointer, *arguments))


def _define_loop(module):
    parameters = Pointer, Pointer, Pointer, I64, Pointer, I64
    code, (collect, function, arguments, positional, keywords, calls) = module.function(
        "count", I64, *parameters, exported=True
    )
    state, hooked = code.symbol("state"), code.stack_words(_ALLOCATOR_WORDS)
    code.call("Py_DecRef", None, code.call("PyObject_CallNoArgs", Pointer, collect))
    state[0], state[1] = 0, code.call("pthread_self", I64)
    for domain in _DOMAINS:
        original = _original(code, domain)
        code.call("PyMem_GetAllocator", None, code.constant(domain, I32), original)
        hooked[0], hooked[4] = original[0], original[4]
        for place, name in enumerate(_HOOKS, 1):
            hooked[place] = code.symbol(f"{name}_{domain}")
        code.call("PyMem_SetAllocator", None, code.constant(domain, I32), hooked)
    with code.forever() as once:
        with code.loop(0, calls):
            outcome = code.call("PyObject_Vectorcall", Pointer, function, arguments, positional, keywords)
            once.leave_if(outcome.is_null)
            code.call("Py_DecRef", None, outcome)
        once.leave()
    for domain in _DOMAINS:
        code.call("PyMem_SetAllocator", None, code.constant(domain, I32), _original(code, domain))
    code.finish(state[0])


@functools.cache
def _library():
    module = Module(host_target())
    for domain in _DOMAINS:
        for place, name in enumerate(_HOOKS, 1):
            _define_hook(module, domain, place, name)
    _define_loop(module)
    return Library(object_code(str(module.ir), host_target()), ("count",), {"state": ctypes.addressof(_state)})


def count_allocations(function, args, kwargs, calls) -> int:
    """How often this thread asks one of Python's three allocators for memory in `calls` calls. There is no warm-up.

    The calls come from native code, as `function(a, b, name=c)` would make them, so the loop adds nothing. Free lists
    are emptied first: a tuple, a dict or a float that each call makes and drops counts at least once. A library's
    direct use of C's `malloc` is not seen.
    """
    values, names = (*args, *kwargs.values()), tuple(kwargs)
    objects, address, word = ctypes.py_object, ctypes.c_void_p, ctypes.c_int64
    count = ctypes.PYFUNCTYPE(word, objects, objects, address, word, address, word)(_library().address("count"))
    arguments = (objects * len(values))(*values)
    return count(gc.collect, function, arguments, len(args), id(names) if names else None, calls)
