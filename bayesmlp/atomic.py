"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that cannot become a file, before any work is spent on its content."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{target} is not an ordinary file. Give the name of a file.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {target}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, with the same ending, that replaces `path` if the block succeeds."""
    target = check_writable(path)
    scratch = target.resolve().with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        try:
            scratch.replace(target.resolve())
        except PermissionError:  # as on Windows, while a spreadsheet has it open
            kept = scratch.rename(scratch.with_name(scratch.name.lstrip(".")))
            raise ValueError(
                f"Cannot replace {target}, which another program may have open. "
                f"The result is in {kept}."
            ) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
