"""The terms that comments should use: their files, and finding them in text."""

from annolint.glossary.files import glossary_files, load_glossary
from annolint.glossary.lookup import Glossary
from annolint.glossary.term import Term, TermMention, WrongTerm

__all__ = ["Glossary", "Term", "TermMention", "WrongTerm", "glossary_files", "load_glossary"]
