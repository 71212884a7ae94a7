import os
import subprocess

import pytest


@pytest.fixture
def git(write, tmp_path, monkeypatch):
    """Runs git in a fresh repository, which is also the working folder."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)

    def git(*arguments, check=True):
        return subprocess.run(["git", *arguments], check=check, capture_output=True, text=True)

    git("init", "-q", "-b", "main")
    git("config", "user.name", "First")
    git("config", "user.email", "first@example.invalid")
    return git


@pytest.fixture
def commit(git):
    def commit(*options):
        git("add", "-A")
        git("commit", "-q", "-m", "Change", *options)

    return commit
