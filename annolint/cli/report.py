"""`annolint report`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator, Sequence

from annolint.cli.survey import add_options, survey
from annolint.cli.terminal import printable, table, write_json, write_utf8
from annolint.density import Tally
from annolint.notes.tags import Layer
from annolint.outline import Definition, Outline

_HEADINGS = (
    "file / class", "statements", "annotated", "density",
    *(layer.value for layer in Layer), "tagged / code lines",
)  # fmt: skip


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ("text", "json", "markdown"))
    parser.add_argument(
        "--all", action="store_true", help="also list a folder's files with no model and no note"
    )


def run(args: argparse.Namespace) -> int:
    files, status = survey(args, with_uses=False)
    outlines = (outline for outline, _ in files)
    named = set(map(os.path.normpath, args.paths))
    shown = [
        o for o in outlines if args.all or o.is_model_file or o.tagged_lines or o.path in named
    ]
    total = _total(shown)
    if args.format == "json":
        write_json({"files": list(map(_file_json, shown)), "total": _figures(total)})
    elif args.format == "markdown":
        rows = [_HEADINGS, *_rows(shown, total, indent="· ")]
        lines = ["| " + " | ".join(map(_markdown_text, row)) + " |" for row in rows]
        lines.insert(1, "|---" + "|--:" * (len(_HEADINGS) - 1) + "|")
        write_utf8("\n".join(lines) + "\n")
    else:
        print(table([_HEADINGS, *_rows(shown, total, indent="  ")], range(1, len(_HEADINGS))))
    return status


def _total(outlines: Sequence[Outline]) -> Outline:
    tally = Tally(
        sum(outline.tally.statements for outline in outlines),
        sum(outline.tally.annotated for outline in outlines),
        {layer: sum(outline.tally.layers[layer] for outline in outlines) for layer in Layer},
    )
    tagged_lines = sum(outline.tagged_lines for outline in outlines)
    code_lines = sum(outline.code_lines for outline in outlines)
    return Outline("total", False, tally, tagged_lines, code_lines, [])


def _classes(outline: Outline) -> Iterator[Definition]:
    return (definition for definition in outline.definitions if definition.kind == "class")


def _line_ratio(outline: Outline) -> float:
    return 100 * outline.tagged_lines / outline.code_lines if outline.code_lines else 0.0


def _rows(outlines: Sequence[Outline], total: Outline, indent: str) -> Iterator[Sequence[str]]:
    def cells(tally: Tally) -> list[str]:
        return list(map(str, [tally.statements, tally.annotated, tally, *tally.layers.values()]))

    for outline in [*outlines, total]:
        ratio = f"{outline.tagged_lines}/{outline.code_lines} = {_line_ratio(outline):.1f}%"
        yield [outline.path, *cells(outline.tally), ratio]
        for found in _classes(outline):
            yield [indent + found.name + " (core)" * found.is_core, *cells(found.tally), ""]


def _markdown_text(cell: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@#:]", r"\\\g<0>", printable(cell))


def _tally_json(tally: Tally) -> dict[str, object]:
    return {
        "statements": tally.statements,
        "annotated": tally.annotated,
        "density": round(tally.percent, 2),
        "layers": {layer.value: count for layer, count in tally.layers.items()},
    }


def _figures(outline: Outline) -> dict[str, object]:
    return _tally_json(outline.tally) | {
        "tagged_lines": outline.tagged_lines,
        "code_lines": outline.code_lines,
        "line_ratio": round(_line_ratio(outline), 2),
    }


def _file_json(outline: Outline) -> dict[str, object]:
    classes = [
        {"name": found.name, "line": found.line, "core": found.is_core, **_tally_json(found.tally)}
        for found in _classes(outline)
    ]
    head = {"path": outline.path, "model_file": outline.is_model_file}
    return {**head, **_figures(outline), "classes": classes}
