"""Findings in each output format, for `check` and `verify`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence

from annolint.cli.terminal import printable, use_colour, width, write_json, write_utf8
from annolint.findings import Finding
from annolint.language import Language, Text

FORMATS = ("text", "json", "github", "sarif", "gitlab")

_MAX_LINE = 200
_HELP = Text("help", "建议")


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text", help="default: text")


def write_findings(
    findings: Sequence[Finding],
    form: str,
    language: Language,
    extra: Mapping[str, object] | None = None,
) -> None:
    """`extra` holds further keys of the JSON object."""
    if form == "json":
        write_json({"findings": [as_json(f, language) for f in findings], **(extra or {})})
    elif form == "text":
        colour = use_colour()
        sys.stdout.write("".join(as_text(f, language, colour) + "\n\n" for f in findings))
    else:
        from annolint.cli.ci_formats import github, gitlab, sarif

        if form == "github":
            write_utf8(github(findings, language))
        else:
            write_json((sarif if form == "sarif" else gitlab)(findings, language))


def as_json(finding: Finding, language: Language) -> dict[str, object]:
    keys = ("code", "rule", "path", "line", "column", "end_line", "end_column")
    return {key: getattr(finding, key) for key in keys} | {
        "message": finding.message.pick(language),
        "help": finding.help.pick(language),
        "fixable": finding.fixable,
    }


def as_text(finding: Finding, language: Language, colour: bool = False) -> str:
    def paint(text: str, style: str) -> str:
        return f"\033[{style}m{text}\033[0m" if colour else text

    place = printable(f"{finding.path}:{finding.line}:{finding.column}:")
    headline, *details = map(printable, finding.message.pick(language).split("\n"))
    lines = [f"{paint(place, '1')} {paint(finding.code, '1;31')} [{finding.rule}] {headline}"]
    margin = " " * (len(str(finding.line)) + 2)
    if finding.source_line and (finding.line, finding.column) != (
        finding.end_line,
        finding.end_column,
    ):
        before, marked, after = _excerpt(finding)
        lines.append(f"  {finding.line} | {before}{marked}{after}")
        lines.append(f"{margin} | {' ' * width(before)}{paint('^' * (width(marked) or 1), '31')}")
    lines += (f"{margin} | {detail}" for detail in details)
    advice = printable(finding.help.pick(language))
    lines.append(f"{margin} = {paint(_HELP.pick(language), '36')}: {advice}")
    return "\n".join(lines)


def _excerpt(finding: Finding) -> tuple[str, str, str]:
    text, start = finding.source_line, finding.column - 1
    end = finding.end_column - 1 if finding.end_line == finding.line else len(text)
    before, marked, after = text[:start], text[start:end], text[end:]
    if len(before) > _MAX_LINE:
        before = "..." + before[-_MAX_LINE:]
    if len(marked) + len(after) > _MAX_LINE:
        marked, after = marked[:_MAX_LINE], after[: max(_MAX_LINE - len(marked), 0)] + "..."
    return printable(before), printable(marked), printable(after)
