"""Let SIGTERM, which schedulers and `kill` send, stop work as cleanly as Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def sigterm_as_interrupt() -> Iterator[list[int]]:
    """Raise `KeyboardInterrupt` on SIGTERM, unless the program handles that signal itself.

    Yields a list of the signals that have arrived.
    """
    arrived: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        arrived.append(number)
        # Through the handler of Ctrl-C, which a sampler replaces while it cannot be interrupted.
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, interrupt)
    try:
        yield arrived
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
