"""`annolint order`."""

from __future__ import annotations

import argparse

from annolint.cli.survey import add_options, survey
from annolint.cli.terminal import table, write_json
from annolint.outline import Step, leaves_first


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ("text", "json"))


def run(args: argparse.Namespace) -> int:
    files, status = survey(args, with_uses=True)
    steps = leaves_first(files)
    if args.format == "json":
        write_json({"order": list(map(_as_json, steps))})
        return status
    rows = [("level", "name", "density", "where", "uses")]
    for found, level, uses in steps:
        used = ", ".join(definition.name for definition in uses)
        rows.append((str(level), found.name, str(found.tally), f"{found.path}:{found.line}", used))
    print(table(rows, right_aligned=(0, 2)))
    return status


def _as_json(step: Step) -> dict[str, object]:
    found = step.definition
    return {
        "name": found.name,
        "kind": found.kind,
        "path": found.path,
        "line": found.line,
        "level": step.level,
        "density": round(found.tally.percent, 2),
        "uses": [definition.name for definition in step.uses],
    }
