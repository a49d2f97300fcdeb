"""The `nbgraph` command. `parser` has its words, three modules do the work, and any failure ends here."""

import os
import signal
import sys
from collections.abc import Sequence

from nbgraph.cli.parser import UsageError, parsed
from nbgraph.errors import Error, StatedLine
from nbgraph.plugins.notation import one_line

__all__ = ["main"]

_FAILED, _MISUSED, _SIGNALLED = 1, 2, 128


def main(words: Sequence[str] | None = None) -> int:
    """Gives the exit status. A failure is one line on the standard error."""
    try:
        command, arguments = parsed(words)
        for line in command(**arguments):
            _write(line)
        return 0
    except UsageError as error:
        status, message = _MISUSED, error.args[0]
    except Error as error:
        place = f" (at {error.line.brief})" if isinstance(error.line, StatedLine) else ""  # any other is our caller's
        status, message = _FAILED, error.args[0] + place
    except KeyboardInterrupt:
        status, message = _SIGNALLED + signal.SIGINT, "Interrupted."
    except BrokenPipeError:
        status, message = _SIGNALLED + signal.SIGPIPE, "The output was closed before all was written."
    except OSError as error:
        status, message = _FAILED, f"Cannot use {error.filename or 'a file'}: {error.strerror or error}."
    except MemoryError as error:
        status, message = _FAILED, f"Out of memory. {error}"
    except Exception as error:
        status, message = _FAILED, f"A fault in nbgraph itself: {error!r}"
    print("nbgraph:", one_line(" ".join(message.split())), file=sys.stderr)
    return status


def _write(line: str) -> None:
    """A model's names may hold what would steer a terminal, or what it cannot show."""
    encoding = sys.stdout.encoding
    try:
        print(one_line(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        error.filename = "the output"
        raise
