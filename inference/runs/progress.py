"""The one display of progress: a line on standard error, for a terminal or a notebook."""

from rich import progress
from rich.console import Console


class Progress:
    """Shows the current phase of a run, and how long it expects that to take.

    With `shown` None, it shows on a terminal or in Jupyter, but not in a pipe.
    """

    def __init__(self, shown: bool | None) -> None:
        console = Console(stderr=True)
        self.shown = console.is_terminal or console.is_jupyter if shown is None else bool(shown)
        self.label = ""
        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=console.is_terminal or console.is_jupyter,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("")

    def phase(self, label: str, total: int | None = None, done: int = 0) -> None:
        """Begin a phase of `total` equal units, or of unknown length."""
        self.label = label
        if self.shown:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(label, total=total, completed=done)
            self._bar.start()

    def advance(self, units: int = 1) -> None:
        self._bar.advance(self._task, units)

    def close(self) -> None:
        """Erase the line."""
        if self.shown:
            self._bar.stop()
