"""A pytest session as a run of `verify`. xdist's workers get their probes as any child does."""

from __future__ import annotations

import contextlib
import os
from unittest import mock

import pytest

_SESSION_VARIABLE = "ANNOLINT_PYTEST"


def begin(config: pytest.Config, paths: list[str], strict: bool) -> None:
    if _SESSION_VARIABLE in os.environ and "PYTEST_XDIST_WORKER" in os.environ:
        return
    from annolint.errors import AnnolintError

    try:
        config.pluginmanager.register(Session(config, paths, strict), "annolint-session")
    except AnnolintError as error:
        raise pytest.UsageError(f"--annolint: {error}") from None


class Session:
    def __init__(self, config: pytest.Config, paths: list[str], strict: bool) -> None:
        from annolint.discovery import discover
        from annolint.runtime import inject
        from annolint.settings import SettingsFinder
        from annolint.verify import api, launch

        self.strict, self.finder = strict, SettingsFinder()
        self.folder = os.getcwd()
        self.plans, self.findings = api.plan_files(discover(paths, self.finder), self.finder)
        self.lines: list[str] = []
        cleanup = contextlib.ExitStack()
        config.add_cleanup(cleanup.close)
        documents = [plan.document for plan in self.plans]
        self.plan_path = cleanup.enter_context(
            launch.written_plan(documents, [api.judge_for(self.plans)])
        )
        variables = launch.injecting_variables(self.plan_path, os.environ.get("PYTHONPATH"))
        cleanup.enter_context(mock.patch.dict(os.environ, {**variables, _SESSION_VARIABLE: "1"}))
        self.injection = inject.start(self.plan_path)
        cleanup.callback(self.injection.finish)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from annolint.errors import AnnolintError

        self.injection.finish()
        if session.config.option.collectonly:
            return
        # The files were named relative to where pytest started, and a test may have moved.
        os.chdir(self.folder)
        try:
            has_passed = self._report(int(session.exitstatus))
        except AnnolintError as error:
            self.lines, has_passed = [f"error: {error}"], False
        if not has_passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _report(self, status: int) -> bool:
        from annolint.cli.formats import as_text
        from annolint.errors import AnnolintError
        from annolint.language import choose_language
        from annolint.verify import api, launch, reporting

        recording = launch.collect(launch.Run("pytest"), status, self.plan_path)
        if self.plans and not recording.has_reached_files:
            raise AnnolintError("the tests loaded none of the files given to --annolint")
        verification = api.Verification(self.plans, [recording])
        flagged = reporting.flag(verification, self.finder, self.strict)
        findings = sorted([*self.findings, *(item.finding for item in flagged)])
        if not (self.plans or findings):
            raise AnnolintError("--annolint names no Python file")
        language = choose_language(self.finder.for_folder().language)
        self.lines = [as_text(finding, language) + "\n" for finding in findings]
        if recording.crash:
            self.lines.append(reporting.failure_report(verification, recording).pick(language))
        self.lines.append(reporting.summary(verification.claims).pick(language))
        return not findings

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.lines:
            terminalreporter.section("annolint")
            terminalreporter.write_line("\n".join(self.lines))
