"""Reading a text file as numbered lines."""

from pathlib import Path

from roe.errors import DataError


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that are not blank, each with its number."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from error
    if "\0" in text:
        raise DataError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
