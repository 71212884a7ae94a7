"""The few things that annolint asks of git. Nothing here writes to a repository."""

from __future__ import annotations

import io
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from annolint.errors import AnnolintError

# Git sets these for its hooks, and they would misdirect a call in a submodule or worktree.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_DEEPEN = "run `git fetch --unshallow`, or check out with `fetch-depth: 0` in CI"


class Author(NamedTuple):
    name: str
    email: str


class Repository(NamedTuple):
    root: str

    def relative(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), self.root).replace(os.sep, "/")

    def merge_base(self, revision: str) -> str | None:
        """The commit at which HEAD left the revision; None before the first commit."""
        commit = self._commit(revision)
        if commit is None:
            branch = self._ask("symbolic-ref", "--quiet", "--short", "HEAD")
            if revision in ("HEAD", "@", branch) and self._commit("HEAD") is None:
                return None
            raise AnnolintError(self._explain_unknown(revision))
        if self._commit("HEAD") is None:
            return commit
        if base := self._ask("merge-base", commit, "HEAD"):
            return base
        reason = f" in this shallow clone; {_DEEPEN}" if self._is_shallow() else ""
        raise AnnolintError(f"`{revision}` and HEAD have no commit in common{reason}")

    def files(self, commit: str) -> dict[str, str]:
        """The blob of each regular file."""
        rows = self._run("ls-tree", "-r", "-z", commit).split(b"\0")
        entries = (os.fsdecode(row).partition("\t") for row in rows if row.startswith(b"100"))
        return {path: entry.split()[2] for entry, _, path in entries}

    def touched(self, commit: str) -> set[str]:
        """The files that may differ between the commit and the working tree."""
        listed = self._run("diff-index", "--name-only", "--ignore-submodules", "-z", commit, "--")
        return set(map(os.fsdecode, listed.split(b"\0")))

    def contents(self, blobs: Sequence[str]) -> list[bytes]:
        request = "".join(f"{blob}\n" for blob in blobs).encode()
        stream = io.BytesIO(self._run("cat-file", "--batch", data=request))
        contents = []
        for blob in blobs:
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise AnnolintError(f"{self.root}: git cannot read object {blob}")
            contents.append(stream.read(int(size) + 1)[:-1])
        return contents

    def authors(self, path: str, data: bytes) -> dict[int, Author]:
        """Who last changed each line of `data`. Lines not yet committed are the current user's."""
        name = self.relative(path)
        if not self._ask("rev-parse", "--verify", "--quiet", f"HEAD:{name}"):
            return {}
        if self._is_shallow():
            raise AnnolintError(f"a shallow clone does not know who wrote each line; {_DEEPEN}")
        options = ("--line-porcelain", "--no-textconv", "-w", "-M", "--contents", "-")
        report = self._run("blame", *options, "--", name, data=data).decode("utf-8", "replace")
        user = self._current_user()
        authors: dict[int, Author] = {}
        header: list[str] = []
        for row in report.split("\n"):
            if not row.startswith("\t"):
                header.append(row)
                continue
            commit, _, line, *_ = header[0].split()
            named = Author(header[1].partition(" ")[2], header[2].partition(" ")[2].strip("<>"))
            if author := named if commit.strip("0") else user:
                authors[int(line)] = author
            header = []
        return authors

    def _current_user(self) -> Author | None:
        identity = self._ask("var", "GIT_AUTHOR_IDENT").rpartition(">")[0]
        mapped = identity and self._ask("check-mailmap", "--", f"{identity}>")
        name, _, email = mapped.partition(" <")
        return Author(name, email.removesuffix(">")) if name else None

    def _commit(self, revision: str) -> str | None:
        found = self._ask(
            "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}"
        )
        return found if found.isalnum() else None

    def _explain_unknown(self, revision: str) -> str:
        self._run("rev-parse", "--git-dir")  # Raises if it is the repository that git refuses.
        problem = f"unknown revision `{revision}` in {self.root}"
        if revision and self._commit(f"origin/{revision}"):
            return f"{problem}; did you mean `origin/{revision}`?"
        return f"{problem}, which is a shallow clone; {_DEEPEN}" if self._is_shallow() else problem

    def _is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def _ask(self, *arguments: str) -> str:
        """The answer, or nothing where git has none."""
        answer = self._start(arguments, b"")
        return "" if answer.returncode else answer.stdout.decode("utf-8", "replace").strip()

    def _run(self, *arguments: str, data: bytes = b"") -> bytes:
        answer = self._start(arguments, data)
        if answer.returncode:
            detail = answer.stderr.decode("utf-8", "replace").strip()
            raise AnnolintError(f"`git {arguments[0]}` failed in {self.root}: {detail}")
        return answer.stdout

    def _start(self, arguments: Sequence[str], data: bytes) -> subprocess.CompletedProcess[bytes]:
        environment = {k: v for k, v in os.environ.items() if k not in _HOOK_VARIABLES}
        # A repository's own settings could name a monitor program, and `check` runs no such code.
        command = ["git", "-C", self.root, "-c", "core.fsmonitor=", *arguments]
        try:
            return subprocess.run(command, input=data, capture_output=True, env=environment)
        except FileNotFoundError:
            raise AnnolintError(
                "reading a file's history needs git, which is not on PATH"
            ) from None


def find_repository(path: str) -> Repository | None:
    folders = Path(os.path.realpath(path)).parents
    return next((Repository(str(f)) for f in folders if os.path.exists(f"{f}/.git")), None)


def require_repository(path: str, purpose: str) -> Repository:
    if repository := find_repository(path):
        return repository
    raise AnnolintError(f"{path}: not in a git repository, which {purpose} needs")
