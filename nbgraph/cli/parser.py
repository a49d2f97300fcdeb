"""The commands and their flags, each of which is kept for ever."""

import argparse
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from nbgraph.cli import commands, fuzzing, machine
from nbgraph.errors import ArgumentError

Command = Callable[..., Iterable[str]]
"""It takes its arguments by keyword, and gives the lines to print."""


class UsageError(ArgumentError):
    """The words make no command."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a new flag would break an abbreviation

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def parsed(words: Sequence[str] | None) -> tuple[Command, dict[str, Any]]:
    parser = _parser()
    known, rest = parser.parse_known_args(words)
    arguments = vars(known)
    if unknown := [word for word in rest if word.startswith("-") or "files" not in arguments]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if rest:  # argparse takes a list of positional arguments only up to the first flag
        arguments["files"] = [*arguments["files"], *rest]
    return arguments.pop("command"), arguments


def _parser() -> _Parser:
    parser = _Parser(prog="nbgraph", description="Runs, inspects and times saved functions and ONNX models.")
    subparsers = parser.add_subparsers(required=True)

    def add(name: str, command: Command, summary: str) -> _Parser:
        own = subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        own.set_defaults(command=command)
        return own

    run = add("run", commands.run, "run a model on arrays from files")
    inspect = add("inspect", commands.inspect, "show a model's inputs, outputs, steps and plan")
    bench = add("bench", commands.bench, "time a model")
    cache = add("cache", machine.cache, "show the size and the limit of the kernel cache, or clear it")
    add("info", machine.info, "show the versions and the hardware")
    fuzz = add("fuzz", fuzzing.fuzz, "compare random programs with NumPy, and shrink those that fail")

    for each in (run, inspect, bench):
        each.add_argument("path", metavar="MODEL", type=Path, help="a file from fn.save, or an ONNX model")
        each.add_argument("files", metavar="INPUT", nargs="*", default=[], help="FILE.npz, NAME=FILE.npy or FILE.npy")
        each.add_argument("--device", help="cpu, cuda or cuda:1")
    for each in (inspect, bench):
        each.add_argument(
            "--shape",
            dest="shapes",
            metavar="NAME=1x128",
            type=_shape,
            action="append",
            default=[],
            help="the shape of an input that has no file, or the extent of a named dimension. May be repeated",
        )
    run.add_argument(
        "-o", "--output", metavar="FILE", type=_array_file, help="write the outputs as .npz, or one as .npy"
    )
    inspect.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    inspect.add_argument("--html", metavar="FILE", type=_destination, help="also write the plan as a page")
    bench.add_argument("--seconds", type=_duration, default=2.0, help="for how long to call it (default: 2)")
    cache.add_argument("action", nargs="?", choices=["size", "clear"], default="size")
    for flag, default, meaning in (
        ("--interpreted", 10_000, "programs that are planned, and run by an interpreter"),
        ("--compiled", 200, "programs that run as machine code"),
        ("--seed", 0, "the number of the first program of each kind"),
    ):
        fuzz.add_argument(flag, metavar="N", type=_count, default=default, help=f"{meaning} (default: {default})")
    fuzz.add_argument("--workers", metavar="N", type=_count, default=0, help="processes (default: one for each core)")
    fuzz.add_argument("--minutes", type=_duration, default=math.inf, help="start no more batches after this time")
    fuzz.add_argument("--folder", type=_folder, default="fuzz-failures", help="for scripts (default: fuzz-failures)")
    return parser


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]([,_]?[0-9]){0,11}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number like 0 or 20000")
    return int(text.replace(",", ""))


def _folder(text: str) -> Path:
    path = Path(text)
    if not (nearest := path if path.exists() else path.parent).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is no folder, and none can be made there")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise argparse.ArgumentTypeError(f"you may not write to {text!r}")
    return path


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    if not (found := re.fullmatch(r"(.*)=([0-9]+(?:[x,][0-9]+)*)?", text, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like image=1x3x224x224 or batch=8")
    return found[1], tuple(map(int, re.findall("[0-9]+", found[2] or "")))


def _duration(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or math.isinf(float(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 2 or 0.5")
    return float(text)


def _destination(text: str) -> Path:
    """Checked now, so that no long run is in vain."""
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
    if path.exists() and not path.is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is a folder or a device")
    return path


def _array_file(text: str) -> Path:
    if Path(text).suffix.lower() not in (".npz", ".npy"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .npz or .npy")
    return _destination(text)
