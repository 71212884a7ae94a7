"""Text for a terminal: widths of Chinese characters, tables, and output that stays text."""

from __future__ import annotations

import json
import os
import sys
import unicodedata
from collections.abc import Sequence

_TAB = "    "
# Control characters from a file could drive the terminal, or reorder what it shows.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_VISIBLE = dict.fromkeys(_UNSAFE, "?") | {ord("\t"): _TAB, ord("\f"): " "}


def printable(text: str) -> str:
    """One line with nothing that a terminal would act on."""
    return text.translate(_VISIBLE)


def width(text: str) -> int:
    """Terminal cells: two for a Han character, none for a combining mark."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) in ("Mn", "Cf") for char in text)


def use_colour() -> bool:
    return (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def table(rows: Sequence[Sequence[str]], right_aligned: Sequence[int] = ()) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = (
            (cell, " " * (room - width(cell))) for cell, room in zip(row, widths, strict=True)
        )
        cells = (
            gap + cell if index in right_aligned else cell + gap
            for index, (cell, gap) in enumerate(padded)
        )
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def write_bytes(data: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(data)


def write_utf8(text: str) -> None:
    """Machine formats are UTF-8 whatever the console's encoding."""
    write_bytes(text.encode("utf-8", "backslashreplace"))


def write_json(value: object) -> None:
    write_utf8(json.dumps(value, ensure_ascii=False) + "\n")
