"""The options of a compilation, checked once and then frozen."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import Frames
from nbgraph.errors import OptionError
from nbgraph.graph import Device
from nbgraph.runtime.arena import Arena
from nbgraph.runtime.cores import allowed_cores, default_threads, named_threads
from nbgraph.runtime.dynamic import Allocator
from nbgraph.runtime.events import Plugin

_function_numbers = itertools.count()


@dataclass(frozen=True)
class Options:
    opt_level: int = 2
    threads: int | None = None  # none for the default of whichever process runs the function
    fastmath: bool = False
    device: str = "cpu"
    record_level: int = 1
    arena: Arena | None = None
    allocator: Allocator | None = None
    plugins: tuple[Plugin, ...] = ()
    check_first_run: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.opt_level, Integral) or self.opt_level not in (0, 1, 2):
            raise OptionError(f"opt_level must be 0, 1 or 2, not {self.opt_level!r}")
        if self.threads is None:
            named_threads()
        elif not isinstance(self.threads, Integral) or self.threads is True or int(self.threads) < 1:
            raise OptionError(f"threads must be a whole number of 1 or more, not {self.threads!r}")
        if not isinstance(self.fastmath, bool | np.bool_):
            raise OptionError(f"fastmath must be True or False, not {self.fastmath!r}")
        if not isinstance(self.record_level, Integral) or self.record_level not in (0, 1, 2):
            raise OptionError(f"record_level must be 0, 1 or 2, not {self.record_level!r}")
        if not isinstance(self.check_first_run, bool | np.bool_):
            raise OptionError(f"check_first_run must be True or False, not {self.check_first_run!r}")
        if not isinstance(self.arena, Arena | None):
            raise OptionError(f"arena must be an ng.Arena, not {self.arena!r}")
        if self.allocator is not None and not isinstance(self.allocator, Allocator):
            raise OptionError(
                f"allocator must have allocate(var, nbytes, device) and release(block): {self.allocator!r}"
            )
        plugins = tuple(self.plugins) if isinstance(self.plugins, list | tuple) else (self.plugins,)
        if not all(map(callable, plugins)):
            raise OptionError(f"plugins must be a list of callables that take an event, not {self.plugins!r}")
        object.__setattr__(self, "plugins", plugins)
        Device.parse(self.device)

    def __getstate__(self) -> dict[str, Any]:
        """Not what is cached, which is this process's own."""
        return {option.name: getattr(self, option.name) for option in dataclasses.fields(self)}

    @functools.cached_property
    def home(self) -> Device:
        """Where operators run that name no device."""
        return Device.parse(self.device)

    @functools.cached_property
    def function_number(self) -> int:
        """Each function has options of its own, which all its traces and plans share."""
        return next(_function_numbers)

    @property
    def running_threads(self) -> int:
        """For a program that is recorded now. More threads than cores would only wait for each other."""
        return min(int(self.threads or default_threads()), allowed_cores())

    @property
    def gpu(self) -> int | None:
        """The number of the CUDA device, or `None` for the CPU."""
        return self.home.gpu

    def frames(self) -> Frames | None:
        """The one arena on which a function's calls take turns, or `None` if each may have its own."""
        arena = Arena() if self.arena is None and self.record_level == 2 else self.arena
        return None if arena is None else arena._frames

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """`None` asks for an option's default."""
        names = [option.name for option in dataclasses.fields(cls)]
        if unknown := [name for name in given if name not in names]:
            raise OptionError(f"There is no option {unknown[0]!r}. The options are {', '.join(names)}.")
        return cls(**{name: value for name, value in given.items() if value is not None})
