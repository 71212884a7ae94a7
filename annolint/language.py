"""Messages that exist in English and Chinese, and the choice between them."""

from __future__ import annotations

import locale
import os
from typing import Literal, NamedTuple

Language = Literal["en", "zh"]


class Text(NamedTuple):
    """One message in both languages."""

    en: str
    zh: str

    def format(self, **values: object) -> Text:
        """Fill both templates; a value that is itself a `Text` follows the language."""
        english = {key: v.en if isinstance(v, Text) else v for key, v in values.items()}
        chinese = {key: v.zh if isinstance(v, Text) else v for key, v in values.items()}
        return Text(self.en.format(**english), self.zh.format(**chinese))

    def pick(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en


def choose_language(setting: str) -> Language:
    """Resolve "en", "zh" or "auto", which follows the locale."""
    if setting == "auto":
        named = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
        setting = next(filter(None, named), None) or locale.getlocale()[0] or ""
    return "zh" if setting.lower().startswith(("zh", "chinese")) else "en"
