"""`annolint notes`."""

from __future__ import annotations

import argparse
import sys

from annolint.cli import options as shared
from annolint.cli.terminal import printable, write_json
from annolint.errors import AnnolintError, UnreadableSource
from annolint.files import read_source
from annolint.notes.model import Claim
from annolint.source.document import Document, Note
from annolint.source.limits import MAX_FILE_BYTES
from annolint.source.reader import read_document


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="`-` reads standard input")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    shared.add_placement(parser)


def run(args: argparse.Namespace) -> int:
    path = args.file
    placement = shared.settings_finder(args).for_file(path).placement
    try:
        data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if path == "-" else read_source(path)
        document = read_document(data, path, placement)
    except UnreadableSource as error:
        raise AnnolintError(f"{path}: {error}") from None
    notes = [note for note in document.notes if note.layer or note.claims]
    if args.format == "json":
        write_json({"notes": list(map(_note_json, notes)), "placement": document.placement})
    else:
        for note in notes:
            print("\n".join(map(printable, _note_lines(note, document))))
        print(f"{len(notes)} notes; own-line notes stand {document.placement} their statements.")
    return 0


def _note_json(note: Note) -> dict[str, object]:
    return {
        "line": note.line,
        "end_line": note.end_line,
        "layer": note.layer.value if note.layer else None,
        "text": note.text,
        "statement_line": note.statement.line if note.statement else None,
        "scope": note.scope.qualified_name,
        "claims": list(map(_claim_json, note.claims)),
    }


def _claim_json(claim: Claim) -> dict[str, object]:
    return {
        "target": claim.target,
        "dims": claim.shape.dims if claim.shape else None,
        "dtype": claim.dtype,
        "device": claim.device,
        "requires_grad": claim.requires_grad,
        "inputs": [{"target": shape.name, "dims": shape.dims} for shape in claim.inputs],
    }


def _note_lines(note: Note, document: Document) -> list[str]:
    text = note.text.replace("\n", " ")
    lines = [f"{note.line}: {note.layer.tag if note.layer else '#'} {text}"]
    if note.statement:
        code = document.line_text(note.statement.line).strip()
        lines.append(f"    on line {note.statement.line}: {code}")
    else:
        lines.append("    detached" if note.detachment else "    on the file")
    for claim in note.claims:
        facts = {key: value for key, value in _claim_json(claim).items() if value is not None}
        shown = [f"({', '.join(claim.shape.dims)})"] if claim.shape else []
        shown += (
            f"{key}={facts[key]}" for key in ("dtype", "device", "requires_grad") if key in facts
        )
        shown += (f"from ({', '.join(shape.dims)})" for shape in claim.inputs)
        lines.append(f"    claims {claim.target or 'the result'}: {' '.join(shown)}")
    return lines
