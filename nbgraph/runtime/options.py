"""The options of a compilation, checked once and then frozen."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from nbgraph.errors import DeviceError, OptionError


def _default_threads() -> int:
    if text := os.environ.get("NBGRAPH_NUM_THREADS"):
        if not text.strip().isdecimal() or int(text) < 1:
            raise OptionError(f"NBGRAPH_NUM_THREADS must be a whole number of 1 or more, not {text!r}")
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Options:
    opt_level: int = 2
    threads: int = field(default_factory=_default_threads)
    fastmath: bool = False
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not isinstance(self.opt_level, Integral) or self.opt_level not in (0, 1, 2):
            raise OptionError(f"opt_level must be 0, 1 or 2, not {self.opt_level!r}")
        if not isinstance(self.threads, Integral) or int(self.threads) < 1:
            raise OptionError(f"threads must be a whole number of 1 or more, not {self.threads!r}")
        if not isinstance(self.fastmath, bool | np.bool_):
            raise OptionError(f"fastmath must be True or False, not {self.fastmath!r}")
        if not (isinstance(self.device, str) and re.fullmatch("cpu(:0)?|cuda(:[0-9]+)?", self.device)):
            raise DeviceError(f"There is no device {self.device!r}. Use 'cpu', 'cuda', or a number as in 'cuda:1'.")

    @property
    def gpu(self) -> int | None:
        """The number of the CUDA device, or `None` for the CPU."""
        kind, _, ordinal = self.device.partition(":")
        return int(ordinal or 0) if kind == "cuda" else None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """`None` asks for an option's default."""
        names = [option.name for option in dataclasses.fields(cls)]
        if unknown := [name for name in given if name not in names]:
            raise OptionError(f"There is no option {unknown[0]!r}. The options are {', '.join(names)}.")
        return cls(**{name: value for name, value in given.items() if value is not None})
