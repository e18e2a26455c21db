"""Write a file whole or not at all, and never over a file of another kind."""

import mmap
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bayesmlp.stopping import sigterm_as_interrupt

type FilePath = str | os.PathLike[str]

HDF5 = b"\x89HDF\r\n\x1a\n"


class OutputKind(NamedTuple):
    """A kind of output, and a test of whether an existing file is one."""

    name: str
    recognises: Callable[[Path], bool]


def _marked(start: bytes, mark: bytes) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held:
            return held[: len(start)] == start and held.find(mark) >= 0

    return recognises


MODEL = OutputKind("a saved bayesmlp model", _marked(HDF5, b"bayesmlp_format"))
REPORT = OutputKind("a bayesmlp report", _marked(b"<!DOCTYPE html>", b"Made by bayesmlp"))
FIGURE = OutputKind("a figure", _marked(b"\x89PNG", b"Matplotlib"))


def check_output(path: FilePath, kind: OutputKind | None = None, overwrite: bool = False) -> Path:
    """Refuse a path that cannot become a file of this kind, before any work is spent on it."""
    target = Path(path).expanduser()
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            target.stat()
    except OSError as error:
        raise ValueError(f"Cannot write {target}: {error.strerror}. Give another name.") from None
    if target.is_dir():
        raise ValueError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{target} is not an ordinary file. Give the name of a file.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {target}: the folder {target.parent} is read-only.")
    occupied = target.exists() and target.stat().st_size > 0
    if occupied and kind and not overwrite and not kind.recognises(target):
        raise ValueError(
            f"{target} exists, and is not {kind.name}. Give another name, or replace it with "
            "overwrite=True (--overwrite)."
        )
    return target


@contextmanager
def replacing(path: FilePath, *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path, with the same ending, that replaces `path` if the block succeeds.

    Only its owner can read a `private` file. Any other keeps the mode of the file that it replaces.
    """
    target = check_output(path)
    # A name may have 255 bytes, and a character takes up to four.
    scratch = target.resolve().with_name(f".{uuid.uuid4().hex[:8]}.{target.name[-60:]}")
    with sigterm_as_interrupt():
        try:
            scratch.touch(0o600 if private or target.exists() else 0o666)
            yield scratch
            if target.exists() and not private:
                shutil.copymode(target, scratch)
            _move(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)


def _move(scratch: Path, target: Path) -> None:
    try:
        scratch.replace(target.resolve())
    except PermissionError:  # as on Windows, while a spreadsheet has it open
        kept = scratch.rename(scratch.with_name(scratch.name.lstrip(".")))
        raise ValueError(
            f"Cannot replace {target}, which another program may have open. "
            f"The result is in {kept}."
        ) from None


def write_text(
    path: FilePath, text: str, kind: OutputKind | None = None, overwrite: bool = False
) -> None:
    """Write UTF-8 text whole or not at all."""
    with replacing(check_output(path, kind, overwrite)) as scratch:
        scratch.write_text(text, encoding="utf-8")
