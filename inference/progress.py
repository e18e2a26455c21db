"""One line of progress on standard error, for a terminal or a notebook."""

import shutil
import sys
import time


def wanted(progressbar: bool | None) -> bool:
    """Resolve None to: on a terminal or in Jupyter, but not in a pipe."""
    if progressbar is not None:
        return bool(progressbar)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """Shows the current phase of a run, and how long it expects that to take."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self._width = 0
        self._label, self._total, self._done, self._began = "", 1, 0, 0.0

    def phase(self, label: str, total: int = 1) -> None:
        """Begin a phase of `total` equal units."""
        self._label, self._total, self._done, self._began = label, total, 0, time.monotonic()
        self._show(f"{label}...")

    def advance(self, units: int = 1) -> None:
        self._done += units
        share = min(1.0, self._done / self._total)
        left = (time.monotonic() - self._began) * (1 - share) / share
        eta = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
        self._show(f"{self._label} [{'#' * round(20 * share):<20}] {share:.0%}, about {eta} left")

    def close(self) -> None:
        """Erase the line."""
        if self._width:
            self._show("")

    def _show(self, text: str) -> None:
        if self.shown:
            text = text[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text:<{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = len(text)
