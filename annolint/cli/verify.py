"""`annolint verify`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from annolint.cli import options as shared
from annolint.cli.formats import add_format, write_findings
from annolint.cli.terminal import printable
from annolint.discovery import discover
from annolint.errors import AnnolintError
from annolint.language import Language, Text
from annolint.verify import reporting
from annolint.verify.api import plan_files, verify
from annolint.verify.launch import choose_runs
from annolint.verify.verdicts import ClaimResult, Verdict

MAX_LISTED = 20
_MORE = Text(
    "… and {count} more; `--verbose` lists them all.", "……另有 {count} 条，`--verbose` 可全部列出。"
)
_FIXABLE = Text(" `--fix` can correct {count}.", "其中 {count} 条可用 `--fix` 改正。")
_FIXED = Text(" Corrected {count}.", "已改正 {count} 条。")


def add_runs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--run",
        action="append",
        metavar="CMD",
        help="a command line that runs the code; may repeat (default: the `runs` setting)",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_paths(parser)
    add_runs(parser)
    parser.add_argument("--strict", action="store_true", help="report tagged claims not proved")
    parser.add_argument(
        "--fix", action="store_true", help="correct refuted claims where it is clear how"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="list every claim's verdict")
    shared.add_placement(parser)
    add_format(parser)
    shared.add_language(parser)


def run(args: argparse.Namespace) -> int:
    finder = shared.settings_finder(args)
    paths = discover(args.paths, finder)
    if not paths:
        raise AnnolintError("there are no Python files to verify")
    runs = choose_runs(args.run, [finder.for_file(path) for path in paths])
    if not runs:
        raise AnnolintError(
            'say how to run the code: `--run "python demo.py"`, or the `runs` setting'
        )
    language = shared.output_language(finder, paths)
    plans, findings = plan_files(paths, finder)
    verification = verify(plans, runs if plans else [], keep_stdout=args.format == "text")
    failure, claims = verification.failure, verification.claims
    # A run that broke off has not shown what a claim should say, nor failed to prove it.
    flagged = reporting.flag(verification, finder, args.strict and not failure)
    fixable = sum(bool(item.edits) for item in flagged)
    is_fixing = args.fix and not failure
    if is_fixing:
        reporting.write_fixes(flagged, finder)
    findings += (item.finding for item in flagged if not (is_fixing and item.edits))

    extra: dict[str, object] = {"claims": [reporting.claim_as_json(c, language) for c in claims]}
    if failure:
        extra["failure"] = reporting.failure_as_json(verification, failure)
    write_findings(sorted(findings), args.format, language, extra)
    if args.format == "text":
        _list_claims(claims, args.verbose, args.strict, language)
        tail = (_FIXED if is_fixing else _FIXABLE).format(count=fixable).pick(language)
        print(reporting.summary(claims).pick(language) + (tail if fixable and not failure else ""))
    if failure:
        sys.stdout.flush()
        report = reporting.failure_report(verification, failure).pick(language)
        raise AnnolintError("\n".join(map(printable, report.split("\n"))))
    return int(bool(findings))


def _list_claims(
    claims: Sequence[ClaimResult], is_verbose: bool, is_strict: bool, language: Language
) -> None:
    """By default those that one more run or legend entry would prove."""
    if not is_verbose:
        consistent = (result for result in claims if result.verdict is Verdict.CONSISTENT)
        claims = [result for result in consistent if not (is_strict and result.note.layer)]
    for result in claims if is_verbose else claims[:MAX_LISTED]:
        verdict = reporting.VERDICT_NAMES[result.verdict].pick(language)
        parts = [f"{result.document.path}:{result.line}", verdict]
        explanation = reporting.explanation(result, language).partition("\n")[0]
        print(printable(": ".join([*parts, explanation] if explanation else parts)))
    if not is_verbose and len(claims) > MAX_LISTED:
        print(_MORE.format(count=len(claims) - MAX_LISTED).pick(language))
