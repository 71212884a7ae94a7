"""Adds the references, which are generated from annolint's own source, to its manual."""

import argparse

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from annolint.cli import COMMANDS, build_parser
from annolint.reference import rules_page, settings_page

_HELP_COLUMNS = 88


def commands_page() -> str:
    parser = build_parser(list(COMMANDS))
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    parts = ["# Commands", "Exit codes: 0 clean, 1 findings, 2 misuse or failure."]
    for name, command in commands.choices.items():
        # Otherwise the help would wrap to the terminal of whoever builds the site.
        command.formatter_class = lambda prog: argparse.HelpFormatter(prog, width=_HELP_COLUMNS)
        parts += [f"## {name}", f"```text\n{command.format_help()}```"]
    return "\n\n".join(parts) + "\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {"commands": commands_page, "rules": rules_page, "settings": settings_page}
    for name, write in pages.items():
        files.append(File.generated(config, f"reference/{name}.md", content=write()))
    return files
