"""Makes a failing trial smaller, one edit of its syntax tree at a time, for as long as it fails in the same way."""

import ast
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator

from nbgraph.testing.trials import Trial
from nbgraph.testing.writer import Program
from nbgraph.testing.writer.guards import GUARDS

Fails = Callable[[Trial, Program], bool]
"""It is false, too, for a program that is not valid."""

_KEPT_SETTINGS = {"is_interpreted"}


def shrunk(trial: Trial, program: Program, fails: Fails) -> Iterator[tuple[Trial, Program]]:
    """Ever smaller ones, so that the caller may stop at any time."""
    is_settled = False
    while not is_settled:
        is_settled, position = True, 0
        for name in sorted(trial.changes.keys() - _KEPT_SETTINGS):
            if fails(plainer := dataclasses.replace(trial, **{name: getattr(Trial, name)}), program):
                yield (trial := plainer), program
        while position < len(candidates := list(_candidates(program))):
            if fails(trial, smaller := candidates[position]()):
                yield trial, (program := smaller)
                is_settled = False
            else:
                position += 1


def _candidates(program: Program) -> Iterator[Callable[[], Program]]:
    """The boldest come first."""
    if len(program.calls) > 1:
        for call in program.calls:
            yield lambda call=call: Program(program.source, (call,))  # type: ignore[misc]
    tree = ast.parse(program.source)
    for number, node in enumerate(ast.walk(tree)):
        for edit in _edits(node):
            yield lambda number=number, edit=edit: _edited(program, tree, number, edit)  # type: ignore[misc]
    for at, line in enumerate(_function(tree).body):
        match line:
            case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=name)):
                yield functools.partial(_without_alias, program, at, alias, name)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for at, parameter in enumerate(_function(tree).args.args):
        if parameter.arg not in used:
            yield lambda at=at: _without_parameter(program, at)  # type: ignore[misc]


_Edit = tuple[str, int | None, list[ast.expr]]
"""A field of a node, a position if that is a list, and what takes that place."""


def _edits(node: ast.AST) -> Iterator[_Edit]:
    if isinstance(node, ast.FunctionDef | ast.For):
        for at, line in reversed(list(enumerate(node.body))):
            if not isinstance(line, ast.Return) and len(node.body) > 1:
                yield "body", at, []
    if isinstance(node, ast.For):
        if ast.unparse(node.iter) != "range(2)":
            yield "iter", None, [ast.parse("range(2)", mode="eval").body]
        return
    if isinstance(node, ast.List) and isinstance(node.ctx, ast.Load):
        yield from (("elts", at, []) for at in range(len(node.elts)))
    for name, value in ast.iter_fields(node):
        for at, child in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(child, ast.expr) and name != "func":
                yield from ((name, at if isinstance(value, list) else None, [part]) for part in _parts(child))


def _parts(node: ast.expr) -> list[ast.expr]:
    """The operands that could stand in its place. A guard stays, or else rounding alone might make a trial fail."""
    match node:
        case ast.Call(func=ast.Name(id=name)) if name in GUARDS:
            return []
        case ast.Call(func=function, args=arguments):
            parts = [*([function.value] if isinstance(function, ast.Attribute) else []), *arguments]
        case ast.BinOp(left=left, right=right):
            parts = [left, right]
        case ast.Subscript(value=value) | ast.Attribute(value=value) | ast.Compare(left=value):
            parts = [value]
        case ast.List(elts=parts):
            pass
        case _:
            return []
    parts = [each for part in parts for each in (part.elts if isinstance(part, ast.List) else [part])]
    names = {x.id: x for x in ast.walk(node) if isinstance(x, ast.Name) and x.id[1:].isdigit()}
    return [*names.values(), *(x for x in parts if isinstance(x, ast.Call | ast.BinOp | ast.Subscript | ast.Compare))]


def _edited(program: Program, tree: ast.Module, number: int, edit: _Edit) -> Program:
    tree, (name, at, new) = copy.deepcopy(tree), edit
    node = list(ast.walk(tree))[number]
    if at is None:
        setattr(node, name, new[0])
    else:
        getattr(node, name)[at : at + 1] = new
    return Program(ast.unparse(tree), program.calls)


def _without_alias(program: Program, at: int, alias: str, name: str) -> Program:
    del _function(tree := ast.parse(program.source)).body[at]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id == alias:
            node.id = name
    return Program(ast.unparse(tree), program.calls)


def _without_parameter(program: Program, at: int) -> Program:
    tree = ast.parse(program.source)
    name, calls = _function(tree).args.args.pop(at).arg, []
    for call in map(ast.parse, program.calls):
        *lines, last = _function(call).body
        assert isinstance(last, ast.Return) and isinstance(last.value, ast.List)
        del last.value.elts[at]
        _function(call).body = [*(line for line in lines if not ast.unparse(line).startswith(f"{name} =")), last]
        calls.append(ast.unparse(call))
    return Program(ast.unparse(tree), tuple(calls))


def _function(tree: ast.Module) -> ast.FunctionDef:
    (function,) = tree.body
    assert isinstance(function, ast.FunctionDef)
    return function
