"""What `annolint init` adds. Files grow by insertion, so their layout and comments stay."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from annolint.errors import AnnolintError
from annolint.settings import parse_toml

HOOKS_FILE = ".pre-commit-config.yaml"
_HOOK = """\
- repo: local
  hooks:
    - id: annolint
      name: annolint
      entry: annolint check --force-exclude
      language: system
      types: [python]
      require_serial: true
"""


class Addition(NamedTuple):
    path: Path
    old: bytes | None
    new: bytes


def settings_addition(folder: Path, placement: str) -> Addition:
    """For a folder that has no annolint settings yet."""
    keys = f'placement = "{placement}"\n'
    shared = folder / "pyproject.toml"
    if shared.is_file():
        old = shared.read_bytes()
        text = _inserted(old.decode(), None, "\n" * bool(old) + f"[tool.annolint]\n{keys}")
        # It fails where `tool` is an inline table, which no later header may extend.
        with contextlib.suppress(AnnolintError):
            parse_toml(text.encode(), shared)
            return Addition(shared, old, text.encode())
    return Addition(folder / "annolint.toml", None, keys.encode())


def hook_addition(folder: Path) -> Addition | None:
    """None where the hook is there already."""
    path = folder / HOOKS_FILE
    old = path.read_bytes() if path.exists() else None
    try:
        text = (old or b"").decode()
        config = yaml.safe_load(text) or {}
        repos = config.get("repos") or []
        if any(hook["id"] == "annolint" for repo in repos for hook in repo.get("hooks", ())):
            return None
        new = _with_hook(text)
        if yaml.safe_load(new) == config | {"repos": repos + yaml.safe_load(_HOOK)}:
            return Addition(path, old, new.encode())
        problem = "its layout is unusual"
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        problem = "it is not valid YAML: " + " ".join(str(error).split())
    except (AttributeError, KeyError, TypeError):
        problem = "it is not a list of `repos` with `hooks`"
    raise AnnolintError(f"{path}: cannot add the hook, as {problem}; nothing was changed")


def _with_hook(text: str) -> str:
    root = yaml.compose(text)
    entry = next((pair for pair in root.value if pair[0].value == "repos"), None) if root else None
    if entry is None:
        return _inserted(text, None, "repos:\n" + _indented(2))
    key, repos = entry
    if not isinstance(repos, yaml.SequenceNode) or not repos.value:
        text = text[: key.end_mark.index] + ":" + text[repos.end_mark.index :]
        return _inserted(text, key.end_mark.index, _indented(key.start_mark.column + 2))
    if repos.flow_style:
        end = repos.value[-1].end_mark.index
        return f"{text[:end]}, {json.dumps(yaml.safe_load(_HOOK)[0])}{text[end:]}"
    return _inserted(text, _last_index(repos), _indented(repos.start_mark.column))


def _last_index(node: Any) -> int:
    """A block's own end mark lies past the comments that follow it; its last value's does not."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index) - 1


def _indented(width: int) -> str:
    return "".join(" " * width + line for line in _HOOK.splitlines(keepends=True))


def _inserted(text: str, index: int | None, lines: str) -> str:
    """`lines` after the line that holds `index`, or at the end, with the file's line ends."""
    cut = 0 if index is None else text.find("\n", index) + 1
    if not cut:
        cut, lines = len(text), "\n" * (text[-1:] not in ("", "\n")) + lines
    return text[:cut] + lines.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[cut:]
