"""LLVM IR to object code, and object code to addresses in this process. Needs llvmlite, but not Numba."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm

from nbgraph.backends.cpu.target import Target, host_target

_library_numbers = itertools.count()


def _new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=3, reloc="pic", codemodel="small", jit=True
    )


_machine = functools.cache(_new_machine)
"""Its first use builds the tables of instructions. llvmlite's lock lets only one thread at a time use it."""


def optimised(source: str, target: Target) -> tuple[Any, Any]:
    """The module that `source` spells, cleaned up for `target`, and the machine to emit it with.

    Our loops arrive vectorised and unrolled, and what is inlined is decided. So each function is only simplified, once.
    LLVM's whole pipeline takes more than twice as long, and gives the same loops.
    """
    machine = _machine(target)
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    across = llvm.create_new_module_pass_manager()
    across.add_always_inliner_pass()
    across.add_sroa_pass()
    across.add_ipsccp_pass()  # constant arguments move into their functions
    across.add_dead_arg_elimination_pass()
    across.run(module, passes)
    for function in module.functions:
        if not function.is_declaration:
            passes.getFunctionPassManager().run(function, passes)
    return module, machine


def object_code(source: str, target: Target) -> bytes:
    module, machine = optimised(source, target)
    return bytes(machine.emit_object(module))


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(_new_machine(host_target()))


class Library:
    """Object code, linked into this process for as long as this object lives.

    Each is a namespace of its own, so equal symbols in two of them never meet.
    """

    def __init__(
        self, code: bytes, exports: tuple[str, ...], imports: Mapping[str, int] = {}, calls: "Library | None" = None
    ) -> None:
        self._calls = calls  # which must stay linked as long as this one
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        self._tracker = builder.link(_linker(), f"nbgraph{next(_library_numbers)}")

    def address(self, name: str) -> int:
        return int(self._tracker[name])
