"""Turn a file's bytes into text."""

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def encoding_of(content: bytes) -> str:
    """Which of the encodings that spreadsheets and Windows write suits these bytes."""
    found = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    ).best()
    if found is None:
        raise UnicodeError("The bytes are not text in UTF-8, UTF-16 or Windows-1252.")
    return found.encoding
