import difflib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

HOOKS = ".pre-commit-config.yaml"
NOTE = "# 【数据流层】 b.shape=(B, D) | dtype=model\n"
ABOVE, BELOW = f"a = 1\n{NOTE}b = 2\n", f"b = 1\n{NOTE}a = 2\n"
META = "- repo: meta\n  hooks:\n  - id: identity"


def snapshot():
    return {name: Path(name).read_bytes() for name in os.listdir() if os.path.isfile(name)}


@pytest.mark.parametrize(
    ("files", "placement"),
    [([ABOVE], "above"), ([BELOW], "below"), ([ABOVE, BELOW], "auto"), ([], "auto")],
)
def test_a_new_project(files, placement, write, cli):
    for number, source in enumerate(files):
        write(f"m{number}.py", source)
    assert cli("init").status == 0
    first = snapshot()
    assert first["annolint.toml"].decode() == f'placement = "{placement}"\n'
    assert (cli("init").status, snapshot()) == (0, first)


def test_pyproject_keeps_its_bytes(write, cli):
    old = "\ufeff# 注释\r\n[tool.ruff]\r\nline-length = 99 # wide".encode()
    path = write("pyproject.toml", old)
    cli("init")
    assert path.read_bytes() == old + b'\r\n\r\n[tool.annolint]\r\nplacement = "auto"\r\n'


def test_an_inline_tool_table_is_left_alone(write, cli):
    write("pyproject.toml", "tool = { ruff = {} }\n")
    cli("init")
    assert snapshot().keys() == {"pyproject.toml", "annolint.toml", HOOKS}
    assert cli("check").status == 0


@pytest.mark.parametrize(
    ("old", "only_grows"),
    [
        (f"# top\nrepos:\n{META}  # why\n\n# about ci\nci:\n  skip: []\n", True),
        (f"\ufeffrepos:\n{META}\n".replace("\n", "\r\n"), True),
        ("repos:\n    -   repo: meta\n        hooks:\n        -   id: identity\n"
         "            exclude: |\n              a\nfail_fast: true\n", True),
        ("# nothing yet\n", True),
        ("repos:\n", True),
        (f"repos:\n{META}", False),
        ("repos: []  # none\n", False),
        ("repos: [{repo: meta, hooks: [{id: identity}]}]\n", False),
    ],
)  # fmt: skip
def test_the_hook_joins_any_config(old, only_grows, write, cli):
    path = write(HOOKS, old.encode())
    assert cli("init").status == 0
    new = path.read_bytes().decode()
    assert yaml.safe_load(new)["repos"][-1]["hooks"][0]["id"] == "annolint"
    assert new.count("#") == old.count("#")
    changes = difflib.ndiff(old.splitlines(keepends=True), new.splitlines(keepends=True))
    assert not (only_grows and any(change.startswith("-") for change in changes))
    validate = [sys.executable, "-m", "pre_commit", "validate-config", HOOKS]
    environment = os.environ | {"PRE_COMMIT_HOME": os.path.abspath(".pre-commit")}
    assert subprocess.run(validate, env=environment).returncode == 0


@pytest.mark.parametrize("broken", ["repos: [", "- a list", "repos: 3"])
def test_a_broken_config_changes_nothing(broken, write, cli):
    write(HOOKS, broken)
    before = snapshot()
    result = cli("init")
    assert (result.status, HOOKS in result.err, snapshot()) == (2, True, before)


def test_a_baseline_is_offered_and_never_silently_widened(write, cli):
    write("a.py", "y = 1\n# 【工程层】 复用KV缓存\n")
    assert "--update-baseline" in cli("init").out
    assert cli("check").status == 1
    cli("init", "--baseline")
    assert cli("check").status == 0
    write("b.py", "y = 1\n# 【工程层】 复用KV缓存\n")
    cli("init", "--baseline")
    assert cli("check").status == 1
