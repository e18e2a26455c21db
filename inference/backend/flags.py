"""Change PyTensor's configuration for a while, from any number of threads.

The configuration belongs to the whole process. If each thread put back what it had found, the last
to finish could put back another's temporary value. So only the last to finish restores anything.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import pytensor

# Those that we change, and those that PyTensor changes for a moment while it builds a function.
_FLAGS = ("floatX", "traceback__limit", "mode", "cxx", "optdb__max_use_ratio", "warn_float64")
_lock = threading.Lock()
_found: dict[str, object] = {}
_users = 0


@contextmanager
def _changed(flag: str, value: object) -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _found.update({name: getattr(pytensor.config, name) for name in _FLAGS})
        setattr(pytensor.config, flag, value)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for name, original in _found.items():
                    if getattr(pytensor.config, name) != original:
                        setattr(pytensor.config, name, original)


def untraced() -> AbstractContextManager[None]:
    """A context in which PyTensor does not record where each variable was made, which is slow."""
    return _changed("traceback__limit", 0)


@contextmanager
def in_doubles() -> Iterator[None]:
    """Build graphs in double precision, whatever the user has set PyTensor's floatX to."""
    with _changed("floatX", "float64"):
        yield


def user_mode() -> object:
    """The user's choice of backend. While any thread builds a function, `config.mode` is its."""
    with _lock:
        return _found["mode"] if _users else pytensor.config.mode
