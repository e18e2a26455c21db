"""The `bayesmlp` command."""

import atexit
import gc
import keyword
import os
import sys
from collections.abc import Sequence

from bayesmlp.cli.arguments import build_parser
from bayesmlp.cli.console import complain, plain_output
from bayesmlp.stopping import sigterm_as_interrupt

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: see docs/cli.md."""
    # Imports and graphs make a million lasting objects, which the collector need not keep visiting.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    terminated: list[int] = []
    try:
        with plain_output(), sigterm_as_interrupt() as terminated:
            arguments = build_parser().parse_args(argv)
            if arguments.command == "predict":  # which leaves next to nothing to collect
                gc.set_threshold(1_000_000)
            from bayesmlp.cli import commands, laboratory  # Not before, so that --help is instant.

            name = arguments.command.replace("-", "_") + "_" * keyword.iskeyword(arguments.command)
            getattr(commands if hasattr(commands, name) else laboratory, name)(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 143 if terminated else 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError:
        complain("Error: out of memory. Use fewer rows, draws or --jobs, or a smaller network.")
        return 1
    except (ValueError, OSError) as error:
        complain(f"Error: {error}")
        return 1
    finally:
        gc.set_threshold(*thresholds)
    return 0
