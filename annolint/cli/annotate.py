"""`annolint annotate`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence

from annolint.annotate.advice import advise
from annolint.annotate.api import Annotation, annotate, observe
from annolint.cli import options as shared
from annolint.cli.terminal import printable, write_json, write_utf8
from annolint.cli.verify import add_runs
from annolint.discovery import discover
from annolint.edits import unified_diff
from annolint.errors import AnnolintError
from annolint.files import write_atomically
from annolint.language import Language, Text
from annolint.verify.api import plan_files
from annolint.verify.launch import choose_runs, real_path

_WROTE = Text(
    "Described {count} tensors in {files} file(s); {named} have every axis named.",
    "已在 {files} 个文件中注明 {count} 个张量，其中 {named} 个的每条轴都有名字。",
)
_WOULD_WRITE = Text(
    "Would describe {count} tensors in {files} file(s); {named} have every axis named.",
    "将在 {files} 个文件中注明 {count} 个张量，其中 {named} 个的每条轴都有名字。",
)
_REDO = Text(
    "To have a `?` filled in, delete its note before you annotate again.",
    "若要补全 `?`，请先删去那条注释，再重新运行 annotate。",
)
_COMPLETE = Text("Nothing to add.", "没有需要补写的注释。")
_NO_PLACE = Text(
    "no note, as it would not be read as this statement's without moving another comment",
    "未写注释：不挪动其他注释，它就无法归属于这条语句",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files or folders")
    add_runs(parser)
    parser.add_argument("--diff", action="store_true", help="show the notes, and write nothing")
    shared.add_placement(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="of the report")
    shared.add_language(parser)


def run(args: argparse.Namespace) -> int:
    if args.diff and args.format != "text":
        raise AnnolintError("`--diff` prints a diff, so it cannot take `--format`")
    finder = shared.settings_finder(args)
    paths = discover(args.paths, finder)
    if not paths:
        raise AnnolintError("there are no Python files to annotate")
    runs = choose_runs(args.run, [finder.for_file(path) for path in paths])
    if not runs:
        raise AnnolintError('say how to run the model: `--run "python demo.py"`, or set `runs`')
    language = shared.output_language(finder, paths)
    plans, unreadable = plan_files(paths, finder)
    errors = [f"{found.path}:{found.line}: {found.message.pick(language)}" for found in unreadable]
    try:
        observed = observe(plans, runs if plans else [], language)
    except AnnolintError as error:
        raise _printable([*errors, *str(error).split("\n")]) from None
    if plans and not observed:
        raise _printable(
            [*errors, "the runs made no tensor in these files; do they call the model?"]
        )

    annotations = []
    for plan in plans:
        document = plan.document
        placement = finder.for_file(document.path).placement
        try:
            annotation = annotate(plan, observed.get(real_path(document), {}), placement)
            if annotation.written and not args.diff:
                write_atomically(document.path, annotation.new.data, expected=document.data)
            annotations.append(annotation)
        except AnnolintError as error:
            errors.append(str(error))
    changed = [annotation for annotation in annotations if annotation.written]
    if args.diff:
        write_utf8("".join(unified_diff(annotation.old, annotation.new) for annotation in changed))
    if args.format == "json":
        tensors = [tensor for annotation in annotations for tensor in _as_json(annotation)]
        write_json({"tensors": tensors, "changed": [annotation.old.path for annotation in changed]})
    elif changed or not errors:
        report = "\n".join(map(printable, _report(annotations, args.diff, language)))
        print(report, file=sys.stderr if args.diff else sys.stdout)
    if errors:
        raise _printable(errors)
    return int(args.diff and bool(changed))


def _printable(lines: Sequence[str]) -> AnnolintError:
    return AnnolintError("\n".join(map(printable, lines)))


def _report(annotations: Sequence[Annotation], is_diff: bool, language: Language) -> Iterator[str]:
    for old, new, written, unwritten in annotations:
        on_disk = dict(zip(old.statements, (old if is_diff else new).statements, strict=True))
        messages = [(draft.statement, text) for draft in written for text in advise(draft)]
        messages += [(draft.statement, _NO_PLACE) for draft in unwritten]
        for statement, text in sorted(messages, key=lambda message: message[0].line):
            yield f"{old.path}:{on_disk[statement].line}: {text.pick(language)}"
    described = [
        one for each in annotations for draft in each.written for one in draft.descriptions
    ]
    if not is_diff and any("?" in description.dims for description in described):
        yield _REDO.pick(language)
    summary = (_WOULD_WRITE if is_diff else _WROTE) if described else _COMPLETE
    yield summary.format(
        count=len(described),
        files=sum(bool(annotation.written) for annotation in annotations),
        named=sum(description.is_fully_named for description in described),
    ).pick(language)


def _as_json(annotation: Annotation) -> Iterator[dict[str, object]]:
    for drafts, is_written in ((annotation.written, True), (annotation.unwritten, False)):
        for draft in drafts:
            for description in draft.descriptions:
                yield {
                    "path": annotation.old.path,
                    "line": draft.statement.line,
                    "target": description.target,
                    "dims": description.dims,
                    "dtype": description.dtype and description.dtype.removeprefix("torch."),
                    "written": is_written,
                }
