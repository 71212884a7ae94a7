"""Options that several commands share."""

from __future__ import annotations

import argparse
from dataclasses import replace

from annolint.language import Language, choose_language
from annolint.settings import Settings, SettingsFinder


def add_paths(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help=f"files or folders (default: this folder){more}"
    )


def add_placement(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--placement",
        choices=("auto", "above", "below"),
        help="where own-line notes stand, in place of the setting",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", type=_positive, metavar="N", help="worker processes (default: one a core)"
    )


def add_language(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--language",
        choices=("auto", "en", "zh"),
        help="the language of findings (default: the setting, then the locale)",
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    for flag, summary in (
        ("--select", "report only these rules: names, codes or code prefixes"),
        ("--extend-select", "also report these rules"),
        ("--ignore", "turn these rules off"),
    ):
        parser.add_argument(flag, type=_rules, action="extend", metavar="RULE,…", help=summary)


def settings_finder(args: argparse.Namespace) -> SettingsFinder:
    """Finds each file's settings and lays the options of this command line over them."""
    given = {name: value for name, value in vars(args).items() if value}

    def override(settings: Settings) -> Settings:
        if "select" in given:
            # What is asked for by name is reported, whatever the settings leave out.
            ignore = _without(settings.ignore, given["select"])
            settings = replace(
                settings, select=tuple(given["select"]), extend_select=(), ignore=ignore
            )
        return replace(
            settings,
            extend_select=(*settings.extend_select, *given.get("extend_select", ())),
            ignore=(*settings.ignore, *given.get("ignore", ())),
            placement=given.get("placement", settings.placement),
            language=given.get("language", settings.language),
        )

    return SettingsFinder(override)


def output_language(finder: SettingsFinder, paths: list[str]) -> Language:
    settings = finder.for_file(paths[0]) if paths else finder.for_folder()
    return choose_language(settings.language)


def _without(ignored: tuple[str, ...], selected: list[str]) -> tuple[str, ...]:
    from annolint.rules import resolve

    return tuple(sorted(resolve(ignored) - resolve(selected)))


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _rules(text: str) -> list[str]:
    from annolint.rules import matching_rules, unknown_rule

    selectors = text.replace("，", " ").replace(",", " ").split()
    for selector in selectors:
        if not matching_rules(selector):
            raise argparse.ArgumentTypeError(unknown_rule(selector))
    return selectors
