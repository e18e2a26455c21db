"""What the commands print, and where."""

import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


def say(lines: Iterable[object]) -> None:
    """Print results."""
    for line in lines:
        print(line, flush=True)


def complain(message: str) -> None:
    """Print what must not mix with results in a pipe."""
    print(message, file=sys.stderr, flush=True)


def shows_progress() -> bool:
    """Progress bars belong on a terminal, and never in a pipe or a log."""
    return sys.stdout.isatty() and sys.stderr.isatty()


@contextmanager
def plain_output() -> Iterator[None]:
    """Show each warning once, as a sentence, and survive a console that lacks a character."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            complain(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
