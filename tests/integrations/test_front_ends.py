import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FAULTY = (ROOT / "tests/fixtures/rules/faulty.py").read_text(encoding="utf-8")
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def tool(*arguments):
    environment = os.environ | {"PATH": PATH, "PRE_COMMIT_HOME": os.path.abspath(".pre-commit")}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


@pytest.mark.parametrize("baselined", [False, True])
def test_every_front_end_gives_the_same_findings(baselined, write, cli, pylint, connect):
    subprocess.run(["git", "init", "-q"], check=True)
    write("model.py", FAULTY.replace("KV缓存", "键值缓存"))
    assert cli("init", "--baseline" if baselined else "--no-baseline").status == 0
    write("model.py", FAULTY)
    findings = cli("check", "--format=json").json["findings"]
    expected = sorted((f["line"], f["column"], f["message"]) for f in findings)
    assert len(expected) == (3 if baselined else 13)  # The term, and two fallen densities.

    hook = tool("pre_commit", "run", "--files", "model.py").stdout
    lines = re.findall(r"^model.py:(\d+):(\d+): AL\d+ \[\S+\] (.*)", hook, re.MULTILINE)
    assert sorted((int(line), int(column), text) for line, column, text in lines) == expected

    messages = pylint("model.py")
    assert sorted((m["line"], m["column"] + 1, m["message"]) for m in messages) == expected

    shown = [(d["range"]["start"], d["message"]) for d in connect().open("model.py", FAULTY)]
    assert expected == sorted(
        (start["line"] + 1, start["character"] + 1, text.split("\n")[0]) for start, text in shown
    )


def test_ruff_and_annolint_never_undo_each_other(write, cli):
    manual = (ROOT / "docs/integrations.md").read_text(encoding="utf-8")
    write("pyproject.toml", re.search(r"```toml\n(\[tool.ruff.*?)```", manual, re.DOTALL)[1])
    path = write("model.py", """
        import os
        #【工程层】只依赖标准库
        LIMIT = 4
        # 【工程层】 上限（含边界）：太大会占满KV缓存，α×σ 也随之变大
        def f(x):
            y = os.fspath(x) #【工程层】 不做拷贝，路径对象与字符串都能传进来，调用方不必先转换，这一行因此很长
            if y:
                y = y[:LIMIT]
        # 【工程层】 截断而不报错
            return y
            # annolint: ignore[unknown-name]
            # 【数据流层】 z.shape=(B, D) | dtype=model
        """)  # fmt: skip

    def annolint():
        assert cli("check", "--fix").status == 0

    def ruff():
        assert tool("ruff", "format").returncode == 0
        checked = tool("ruff", "check", "--fix", "--extend-select=RUF,ERA,E,I")
        assert checked.returncode == 0, checked.stdout

    annolint()
    ruff()
    settled = path.read_bytes()
    for step in (annolint, ruff):
        step()
        assert path.read_bytes() == settled
