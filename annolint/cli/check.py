"""`annolint check`."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Sequence

from annolint.batch import Options, Outcome, Task, check_files, check_task
from annolint.cli import history
from annolint.cli import options as shared
from annolint.cli.formats import add_format, write_findings
from annolint.cli.terminal import printable, write_bytes, write_utf8
from annolint.discovery import discover, is_excluded
from annolint.errors import AnnolintError
from annolint.findings import Finding
from annolint.language import Language, Text
from annolint.settings import SettingsFinder
from annolint.source.limits import MAX_FILE_BYTES

_CLEAN = Text("No findings in {files}.", "已检查 {files}，没有发现问题。")
_FOUND = Text("{findings} in {files}.", "已检查 {files}，发现 {findings}。")
_FIXABLE = Text(" `--fix` can mend {count}.", "其中 {count} 个可用 `--fix` 修正。")
_CHANGED = Text(" Changed {files}.", "已修改 {files}。")
_WOULD_CHANGE = Text("{files} would change.", "将修改 {files}。")
_SET_PLACEMENT = Text(
    'Now set `placement = "{side}"`: as it stands, {path} would be read from the other side.',
    '请设置 `placement = "{side}"`：按现有配置，{path} 的注释会被反向解读。',
)


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_paths(parser, "; `-` reads standard input")
    parser.add_argument("--fix", action="store_true", help="mend spacing, indentation and terms")
    parser.add_argument("--diff", action="store_true", help="show the changes, and write nothing")
    parser.add_argument(
        "--move-notes", choices=("above", "below"), help="convert files to this placement"
    )
    history.add_options(parser)
    shared.add_selection(parser)
    shared.add_placement(parser)
    add_format(parser)
    shared.add_language(parser)
    shared.add_jobs(parser)
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    parser.add_argument(
        "--force-exclude", action="store_true", help="apply `exclude` to files named outright too"
    )
    parser.add_argument(
        "--stdin-filename", metavar="PATH", help="the path that standard input stands for"
    )


def run(args: argparse.Namespace) -> int:
    if args.diff and args.format != "text":
        raise AnnolintError("`--diff` prints a diff, so it cannot take `--format`")
    history.check_options(args)
    finder = shared.settings_finder(args)
    fix = args.fix or (args.diff and not args.move_notes)
    # After `--accept`, the drift that is left is reported; a baseline records it only if asked.
    since = args.since or ("HEAD" if args.accept and not args.update_baseline else None)
    options = Options(fix, args.move_notes, args.diff, not args.no_cache, args.jobs, since)
    if args.accept or args.update_baseline:
        from annolint.baseline import recording
    if args.accept:
        recording.accept(args.accept, finder, options)
    if "-" in args.paths:
        outcomes = [_check_stdin(args, finder, options)]
    elif args.update_baseline:
        outcomes, sizes = recording.update_baseline(args.paths, finder, options, args.force_exclude)
    else:
        outcomes = check_files(discover(args.paths, finder, args.force_exclude), finder, options)
    language = shared.output_language(finder, [outcome.path for outcome in outcomes])
    findings = [finding for outcome in outcomes for finding in outcome.findings]

    if args.diff:
        failed = _write_diffs(outcomes, findings, language)
    elif "-" in args.paths and (fix or args.move_notes):
        failed = bool(findings)
        _write_to_stderr(findings, language)
    else:
        failed = bool(findings)
        write_findings(findings, args.format, language)
        if args.format == "text":
            if args.update_baseline:
                print(history.describe_update(sizes, language))
            print(_summary(outcomes, findings, language))
    if misread := next((outcome.path for outcome in outcomes if outcome.misread), None):
        advice = _SET_PLACEMENT.format(side=args.move_notes, path=printable(misread))
        print(advice.pick(language), file=sys.stderr)
    if errors := [printable(outcome.error) for outcome in outcomes if outcome.error]:
        raise AnnolintError("\n".join(errors))
    return int(failed)


def _check_stdin(args: argparse.Namespace, finder: SettingsFinder, options: Options) -> Outcome:
    if len(args.paths) > 1:
        raise AnnolintError("`-` reads standard input, so it cannot be mixed with paths")
    rewrites = (options.fix or options.move_notes) and not options.diff
    if rewrites and args.format != "text":
        raise AnnolintError("with `-`, the changed source is the output, so `--format` cannot be")
    path = args.stdin_filename or "-"
    settings = finder.for_file(path)
    data = sys.stdin.buffer.read(-1 if rewrites else MAX_FILE_BYTES + 1)
    outcome = Outcome(path, [])
    if not (args.force_exclude and is_excluded(path, settings)):
        outcome = check_task(Task(path, settings, options, data=data))
    if rewrites:
        write_bytes(data if outcome.data is None else outcome.data)
    return outcome


def _write_diffs(outcomes: Sequence[Outcome], findings: list[Finding], language: Language) -> bool:
    write_utf8("".join(outcome.diff for outcome in outcomes))
    _write_to_stderr(findings, language)
    changed = sum(outcome.changed for outcome in outcomes)
    print(_WOULD_CHANGE.format(files=_files(changed)).pick(language), file=sys.stderr)
    return bool(changed or findings)


def _write_to_stderr(findings: Sequence[Finding], language: Language) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        write_findings(findings, "text", language)


def _files(count: int) -> Text:
    return Text(f"{count} file{'s' * (count != 1)}", f"{count} 个文件")


def _summary(outcomes: Sequence[Outcome], findings: Sequence[Finding], language: Language) -> str:
    total = len(findings)
    found = Text(f"{total} finding{'s' * (total != 1)}", f"{total} 个问题")
    parts = [(_FOUND if total else _CLEAN).format(findings=found, files=_files(len(outcomes)))]
    if fixable := sum(finding.fixable for finding in findings):
        parts.append(_FIXABLE.format(count=fixable))
    if changed := sum(outcome.changed for outcome in outcomes):
        parts.append(_CHANGED.format(files=_files(changed)))
    return "".join(part.pick(language) for part in parts)
