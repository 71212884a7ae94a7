"""Short names for runs. A command line is never published, as it may hold a path or a secret."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

_LAUNCHER = re.compile(r"(?:python|py|pypy)[\d.]*(?:\.exe)?|env|uv|poetry|run|torchrun")
_SECRET_FLAG = re.compile(r"key|token(?!s|iz)|secret|pass|auth|cred", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"[\w.+-]{1,24}")
_MAX_WORDS = 4


def _words(command: str) -> Iterator[str]:
    """Arguments and file names; a number keeps its flag, and a switch stands for itself."""
    parts = [
        part
        for word in shlex.split(command)
        if word.startswith("-") or "=" not in word
        for part in word.split("=", 1)
    ]
    for previous, part, following in zip(["", *parts], parts, [*parts[1:], "-"], strict=False):
        flag = previous.lstrip("-") if previous.startswith("-") else ""
        word = re.split(r"[/\\]", part)[-1]
        if part.startswith("-"):
            if part.startswith("--") and following.startswith("-"):
                yield part[2:]
        elif _SECRET_FLAG.search(flag) or "://" in part or _LAUNCHER.fullmatch(word):
            continue
        elif previous == "-m":
            yield from filter(_PLAIN_WORD.fullmatch, word.split("."))
        elif _PLAIN_WORD.fullmatch(word):
            yield f"{flag} {word}".strip() if word.replace(".", "").isdecimal() else word


def run_labels(commands: Sequence[str]) -> list[str]:
    """Each command's words that the others do not all share: `tiny` and `671b`."""
    described = [list(_words(command)) for command in commands]
    labels, seen = [], Counter[str]()
    for words in described:
        own = [word for word in words if not all(word in other for other in described)]
        label = " · ".join((own or words)[-_MAX_WORDS:]) or "运行"
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label}（{seen[label]}）")
    return labels
