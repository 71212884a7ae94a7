"""`annolint rule`."""

from __future__ import annotations

import argparse

from annolint.cli.terminal import table
from annolint.errors import AnnolintError
from annolint.reference import explain_rule, rule_traits, settings_page
from annolint.rules import all_rules, matching_rules, unknown_rule


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a rule's name or code")
    parser.add_argument("--settings", action="store_true", help="list the settings instead")


def run(args: argparse.Namespace) -> int:
    if args.settings:
        print(settings_page(), end="")
    elif args.name is None:
        print(table([(r.code, r.name, r.summary + rule_traits(r)) for r in all_rules()]))
    elif rules := matching_rules(args.name):
        print("\n\n".join(map(explain_rule, rules)))
    else:
        raise AnnolintError(unknown_rule(args.name))
    return 0
