"""Tables, and progress on the standard error if that is a terminal and the work takes long enough to wonder."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from nbgraph.backends import cache

_DELAY_SECONDS, _TICK_SECONDS = 0.5, 0.2


def bar(title: str, **settings: Any) -> Any:
    return tqdm(desc=title, delay=_DELAY_SECONDS, leave=False, disable=None, **settings)


@contextlib.contextmanager
def waiting(title: str) -> Iterator[None]:
    """For one long call, of which only the time and the kernels so far can be told."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_TICK_SECONDS):
            shown.set_postfix_str(f"{count} kernels compiled" if (count := cache.counts["compiled"]) else "", False)
            shown.update(0)

    with bar(title, bar_format="{desc} {elapsed}{postfix}") as shown:
        (ticker := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            ticker.join()


def table(rows: list[tuple[str, str]]) -> list[str]:
    width = max((len(label) for label, _ in rows), default=0)
    return [f"{label:{width}}  {text}" for label, text in rows]
