"""Settings, from the nearest `annolint.toml` or `pyproject.toml` with a `[tool.annolint]` table."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from annolint.errors import AnnolintError
from annolint.suggestions import did_you_mean

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def _texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(v, str) and v for v in value):
        raise ValueError("a list of strings")
    return tuple(value)


def _one_of(*choices: str) -> Callable[[object], object]:
    def read(value: object) -> object:
        if value not in choices:
            raise ValueError("one of " + ", ".join(f'"{choice}"' for choice in choices))
        return value

    return read


def _percent(value: Any) -> float:
    # 0.25 could mean a quarter or a quarter of a percent.
    if type(value) not in (int, float) or not (value == 0 or 1 <= value <= 100):
        raise ValueError("a percentage: 0, or 1 to 100")
    return float(value)


def _axes(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or any(type(v) not in (str, int) for v in value.values()):
        raise ValueError('a table of axis names, such as H = "n_heads"')
    return {name: str(meaning) for name, meaning in value.items()}


def _key(read: Callable[[object], object], doc: str) -> dict[str, object]:
    return {"read": read, "doc": doc}


@dataclass(frozen=True)
class Settings:
    """A field with metadata is a key; `min_density` is written `min-density`."""

    root: Path = field(default_factory=Path.cwd)
    """The folder of the settings file, to which paths and patterns are relative."""
    file: Path | None = None
    placement: str = field(default="auto", metadata=_key(
        _one_of("auto", "above", "below"),
        "Where own-line notes stand: `above` or `below` their statement. `auto` votes per file.",
    ))  # fmt: skip
    select: tuple[str, ...] = field(default=(), metadata=_key(
        _texts, "Rules to report, by name, code or code prefix. Empty means the default rules.",
    ))  # fmt: skip
    extend_select: tuple[str, ...] = field(default=(), metadata=_key(
        _texts, "Rules to add, such as the opt-in ones.",
    ))  # fmt: skip
    ignore: tuple[str, ...] = field(default=(), metadata=_key(_texts, "Rules to turn off."))
    exclude: tuple[str, ...] = field(default=(), metadata=_key(
        _texts, "Patterns, in `.gitignore` syntax, of files to skip.",
    ))  # fmt: skip
    min_density: float = field(default=25, metadata=_key(
        _percent, "The least percentage of a model file's statements that carry a valid note.",
    ))  # fmt: skip
    min_core_density: float = field(default=35, metadata=_key(
        _percent, "The same for each core class.",
    ))  # fmt: skip
    model_files: tuple[str, ...] | None = field(default=None, metadata=_key(
        _texts,
        "Patterns, in `.gitignore` syntax, of the model files. "
        "Unset means every file with a `forward` method, tests excepted.",
    ))  # fmt: skip
    core_classes: tuple[str, ...] = field(
        default=(
            "Attention", "MLA", "MLP", "FeedForward", "Expert", "Experts", "MoE", "Rotary", "RoPE",
        ),
        metadata=_key(_texts, "The words of a class name that make it a core class."),
    )  # fmt: skip
    glossary: tuple[str, ...] = field(default=(), metadata=_key(
        _texts, "Glossary files that extend or override the bundled terms.",
    ))  # fmt: skip
    known_words: tuple[str, ...] = field(default=(), metadata=_key(
        _texts, "Words that the `misspelling` rule accepts.",
    ))  # fmt: skip
    dims: Mapping[str, str] = field(default_factory=dict, metadata=_key(
        _axes, 'Axis names for every file, such as `H = "n_heads"`. A file\'s own legend wins.',
    ))  # fmt: skip
    runs: tuple[str, ...] = field(default=(), metadata=_key(
        _texts, "The usual `--run` command lines, started in the folder of the settings file.",
    ))  # fmt: skip
    language: str = field(default="auto", metadata=_key(
        _one_of("auto", "en", "zh"), "The language of findings. `auto` follows the locale.",
    ))  # fmt: skip

    @property
    def glossary_files(self) -> tuple[Path, ...]:
        return tuple(self.root / name for name in self.glossary)

    def relative(self, path: str | Path) -> str | None:
        """The path below the root with forward slashes, or None outside it."""
        return path_below(self.root, path, os.path.abspath) or path_below(self.root, path)


def path_below(
    folder: Path, path: str | Path, spell: Callable[[str | Path], str] = os.path.realpath
) -> str | None:
    """With forward slashes, or None outside the folder. Symlinks are followed by default."""
    top, whole = spell(folder), Path(spell(path))
    return whole.relative_to(top).as_posix() if whole.is_relative_to(top) else None


KEYS = {key.name.replace("_", "-"): key for key in fields(Settings) if key.metadata}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(path.read_bytes(), path)
    except OSError as error:
        raise AnnolintError(f"{path}: {error.strerror}") from None


def parse_toml(data: bytes, path: Path) -> dict[str, Any]:
    try:
        text = data.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise AnnolintError(f"{path}: a TOML file must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AnnolintError(f"{path}: invalid TOML: {error}{_stray(text, str(error))}") from None


def _stray(text: str, error: str) -> str:
    """Names the character at fault if it only looks like TOML's own, as `＝` and `“` do."""
    place = re.search(r"line (\d+), column (\d+)", error)
    char = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if char.isascii():
        return ""
    return f"; {char!r} (U+{ord(char):04X}) is not ASCII, and may stand only between ASCII quotes"


def _parse(table: object, path: Path) -> Settings:
    if not isinstance(table, dict):
        raise AnnolintError(f"{path}: `tool.annolint` must be a table")
    values = {}
    for name, value in table.items():
        if name == "tool":
            raise AnnolintError(f"{path}: keys stand at the top level here, not in [tool.annolint]")
        if name not in KEYS:
            raise AnnolintError(f"{path}: unknown setting `{name}`{did_you_mean(name, KEYS)}")
        try:
            values[KEYS[name].name] = KEYS[name].metadata["read"](value)
        except ValueError as expected:
            raise AnnolintError(f"{path}: `{name}` must be {expected}, not {value!r}") from None
    return Settings(path.parent, path, **values)


def _settings_in(folder: Path) -> Settings | None:
    own, shared = folder / "annolint.toml", folder / "pyproject.toml"
    if os.path.isfile(own):
        return _parse(read_toml(own), own)
    tools = read_toml(shared).get("tool") if os.path.isfile(shared) else None
    if isinstance(tools, dict) and "annolint" in tools:
        return _parse(tools["annolint"], shared)
    return None


class SettingsFinder:
    """The nearest settings of each path, with command-line overrides; reads a folder once."""

    def __init__(self, override: Callable[[Settings], Settings] = replace) -> None:
        self._override = override
        self._by_folder: dict[Path, Settings] = {}

    def for_file(self, path: str | Path) -> Settings:
        """Where the path as written has no settings, a symlink on it may lead into a project."""
        settings = self._above(Path(os.path.abspath(path)).parent)
        return settings if settings.file else self._above(Path(os.path.realpath(path)).parent)

    def for_folder(self, folder: str | Path = ".") -> Settings:
        settings = self._above(Path(os.path.abspath(folder)))
        return settings if settings.file else self._above(Path(os.path.realpath(folder)))

    def _above(self, folder: Path) -> Settings:
        if folder not in self._by_folder:
            found = _settings_in(folder)
            if found is None and folder.parent != folder:
                self._by_folder[folder] = self._above(folder.parent)
            else:
                self._by_folder[folder] = self._override(found or Settings())
        return self._by_folder[folder]


def find_settings(path: str | Path) -> Settings:
    """The settings that govern one file."""
    return SettingsFinder().for_file(path)
