import json
import subprocess
import sys

import pytest

from tests.integrations.lsp_client import Client


@pytest.fixture
def connect(write):
    clients = []

    def connect(encoding="utf-16"):
        clients.append(Client([encoding]))
        return clients[-1]

    yield connect
    for client in clients:
        client.process.communicate()
        client.watchdog.cancel()


@pytest.fixture
def pylint(write):
    def pylint(*arguments, stdin=None):
        command = [
            sys.executable,
            "-m",
            "pylint",
            "--load-plugins=annolint.pylint",
            "--persistent=n",
        ]
        options = ["--disable=all", "--enable=annolint", "--output-format=json"]
        result = subprocess.run([*command, *options, *arguments], input=stdin, capture_output=True)
        return json.loads(result.stdout)

    return pylint
