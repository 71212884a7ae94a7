"""Findings as GitHub annotations, SARIF and GitLab code quality."""

from __future__ import annotations

import os
from collections.abc import Sequence
from inspect import cleandoc
from pathlib import Path
from urllib.parse import quote

from annolint import __version__
from annolint.discovery import repository_root
from annolint.findings import Finding, fingerprinted
from annolint.language import Language

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def _in_repository(findings: Sequence[Finding]) -> list[Finding]:
    """All three services want paths from the repository's root, wherever annolint was started."""
    root = repository_root(Path.cwd()) or Path.cwd()
    paths = {f.path: Path(os.path.relpath(f.path, root)).as_posix() for f in findings}
    return [finding._replace(path=paths[finding.path]) for finding in findings]


def _text(finding: Finding, language: Language) -> str:
    return f"{finding.message.pick(language)}\n{finding.help.pick(language)}"


def github(findings: Sequence[Finding], language: Language) -> str:
    lines = []
    for finding in _in_repository(findings):
        properties = {"file": finding.path, "line": finding.line, "endLine": finding.end_line}
        if finding.line == finding.end_line:
            properties |= {"col": finding.column, "endColumn": finding.end_column}
        properties["title"] = f"{finding.code} {finding.rule}"
        head = ",".join(f"{k}={str(v).translate(_IN_PROPERTY)}" for k, v in properties.items())
        lines.append(f"::error {head}::{_text(finding, language).translate(_IN_MESSAGE)}\n")
    return "".join(lines)


def gitlab(findings: Sequence[Finding], language: Language) -> object:
    return [
        {
            "description": f"{finding.code} {finding.message.pick(language)}",
            "check_name": finding.rule,
            "fingerprint": fingerprint,
            "severity": "major",
            "location": {
                "path": finding.path,
                "lines": {"begin": finding.line, "end": finding.end_line},
            },
        }
        for finding, fingerprint in fingerprinted(_in_repository(findings))
    ]


def sarif(findings: Sequence[Finding], language: Language) -> object:
    from annolint.rules import all_rules

    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": cleandoc(rule.doc).strip()},
        }
        for rule in all_rules()
    ]
    run = {
        "tool": {"driver": {"name": "annolint", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [
            _sarif_result(finding, fingerprint, language)
            for finding, fingerprint in fingerprinted(_in_repository(findings))
        ],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _sarif_result(finding: Finding, fingerprint: str, language: Language) -> object:
    region = {
        "startLine": finding.line,
        "startColumn": finding.column,
        "endLine": finding.end_line,
        "endColumn": finding.end_column,
    }
    place = {"artifactLocation": {"uri": quote(os.fsencode(finding.path))}, "region": region}
    # In a SARIF message `[text](target)` is a link, and comments hold `x[i](j)`.
    text = _text(finding, language).replace("](", "] (")
    return {
        "ruleId": finding.code,
        "level": "error",
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"annolint/v1": fingerprint},
    }
