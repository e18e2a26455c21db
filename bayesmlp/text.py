"""Turn a file's bytes into text."""

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def encoding_of(content: bytes) -> str:
    """Which of the encodings that spreadsheets and Windows write suits these bytes."""
    found = from_bytes(content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not found:
        raise UnicodeError("The bytes are not text in UTF-8, UTF-16 or Windows-1252.")
    # The library ranks by how like a language the result is, which would turn "≥" into "â‰¥".
    return min(found, key=lambda match: match.encoding != "utf_8" or b"\0" in content).encoding
