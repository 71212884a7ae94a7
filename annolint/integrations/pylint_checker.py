"""The static rules as pylint messages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pylint.checkers import BaseRawFileChecker

from annolint.batch import Options, Task, check_task
from annolint.discovery import is_excluded
from annolint.errors import AnnolintError
from annolint.findings import Finding
from annolint.language import choose_language
from annolint.rules import all_rules
from annolint.settings import SettingsFinder

if TYPE_CHECKING:
    from pylint.lint import PyLinter

_NAMED_IDS = {"AL201": "C9001", "AL402": "C9002"}
_BAD_SETTINGS = "F9000"


def message_id(code: str) -> str:
    """AL403 is C9043: its family and its last digit. Family 0 takes 9, to leave C900x free."""
    return _NAMED_IDS.get(code) or f"C90{int(code[2]) or 9}{code[4]}"


class AnnolintChecker(BaseRawFileChecker):
    name = "annolint"

    def __init__(self, linter: PyLinter) -> None:
        static = (rule for rule in all_rules() if not rule.code.startswith("AL6"))
        self.msgs = {message_id(rule.code): ("%s", rule.name, rule.summary) for rule in static}
        self.msgs[_BAD_SETTINGS] = ("%s", "annolint-settings", "annolint's settings are broken.")
        super().__init__(linter)
        self._finder = SettingsFinder()

    def process_module(self, node: Any) -> None:
        try:
            settings = self._finder.for_file(node.file)
            if is_excluded(node.file, settings):
                return
            with node.stream() as stream:  # Under `--from-stdin` the file on disk is stale.
                task = Task(node.file, settings, Options(), data=stream.read())
            findings = check_task(task).findings
        except AnnolintError as error:
            self.add_message(_BAD_SETTINGS, line=1, args=(str(error),))
            return
        language = choose_language(settings.language)
        for finding in filter(self._is_enabled_at_statement, findings):
            self.add_message(
                message_id(finding.code),
                args=(finding.message.pick(language),),
                line=finding.line,
                col_offset=finding.column - 1,
                end_lineno=finding.end_line,
                end_col_offset=finding.end_column - 1,
            )

    def _is_enabled_at_statement(self, finding: Finding) -> bool:
        """pylint's `disable` ends with a block's last statement, and a note may stand below it."""
        line = finding.statement_line or finding.line
        return self.linter.is_message_enabled(message_id(finding.code), line)


def register(linter: PyLinter) -> None:
    linter.register_checker(AnnolintChecker(linter))
