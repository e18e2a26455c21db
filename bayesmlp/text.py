"""Turn a file's bytes into text."""

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def encoding_of(content: bytes) -> str:
    """Which of the encodings that spreadsheets and Windows write suits these bytes."""
    if content.isascii() and b"\0" not in content:  # UTF-16 has a zero beside each plain letter
        return "ascii"
    import chardet  # which takes a tenth of a second to start

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    return found["encoding"] or "utf-8"
