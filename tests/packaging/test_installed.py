"""The package as its users get it. These tests need a package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHIPPED = [
    "annolint",
    "glossary",
    "model_src",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    ".pre-commit-hooks.yaml",
]
BAD = "def f(x):\n    y = x.relu()\n    # 【工程层】 复用KV缓存，截去负数\n    return y\n"
GOOD = BAD.replace("KV缓存", "键值缓存")


def run(*command, cwd, check=True, **variables):
    environment = {
        k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("GIT_")
    }
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    result = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, encoding="utf-8"
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annolint")
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, repository, tmp_path):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=repository)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("env/bin/pip", "install", requirement, cwd=tmp_path)
    (tmp_path / "model.py").write_text(BAD, encoding="utf-8")

    result = run("env/bin/annolint", "check", "--format=json", cwd=tmp_path, check=False)
    assert [finding["code"] for finding in json.loads(result.stdout)["findings"]] == ["AL301"]
    installed = run("env/bin/pip", "freeze", cwd=tmp_path).stdout
    assert "torch" not in installed
    assert "mkdocs" not in installed


def test_the_hooks_stop_a_bad_commit(repository, tmp_path):
    project, home = tmp_path / "project", str(tmp_path / "pre-commit")
    project.mkdir()
    revision = run("git", "rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = [{"id": "annolint"}, {"id": "annolint-drift"}]
    config = {"repos": [{"repo": str(repository), "rev": revision, "hooks": hooks}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps(config))
    (project / "annolint.toml").write_text("exclude = ['legacy.py']")
    (project / "legacy.py").write_text(BAD, encoding="utf-8")
    run("git", "init", cwd=project)
    run(sys.executable, "-m", "pre_commit", "install", cwd=project, PRE_COMMIT_HOME=home)

    def commit(source):
        (project / "模型 a.py").write_text(source, encoding="utf-8")
        run("git", "add", ".", cwd=project)
        return run("git", "commit", "-m", "Edit", cwd=project, check=False, PRE_COMMIT_HOME=home)

    stopped = commit(BAD)
    assert (stopped.returncode, "AL301" in stopped.stderr) == (1, True)
    assert commit(GOOD).returncode == 0
    drifted = commit(GOOD.replace("relu", "tanh"))
    assert (drifted.returncode, "AL404" in drifted.stderr) == (1, True)
