"""The errors that annolint explains to its user instead of showing a traceback."""

from __future__ import annotations

from annolint.language import Text


class AnnolintError(Exception):
    """Misuse or a failure that ends a command with exit code 2 and this one message."""


class UnreadableSource(AnnolintError):
    """A file that cannot become a document: bad bytes, bad syntax or a limit passed."""

    def __init__(self, reason: Text, line: int = 1, column: int = 1) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason.en}"
