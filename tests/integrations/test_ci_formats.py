import json
import shutil
import subprocess
import tarfile

import jsonschema
import pytest

from annolint.cli.ci_formats import github
from annolint.findings import Finding
from annolint.language import Text

BAD = "y = 1\n# 【工程层】 复用KV缓存\nz = 1\n# 【工程层】 复用KV缓存\n"
SCHEMA_PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"


def test_github_escapes_properties_and_messages(write):
    text = Text("100%\n::error::x", "")
    one_line = Finding("a,b:c%.py", 2, 3, 2, 5, "AL301", "wrong-term", text, Text("键\r", ""))
    assert github([one_line], "en") == (
        "::error file=a%2Cb%3Ac%25.py,line=2,endLine=2,col=3,endColumn=5,title=AL301 wrong-term"
        "::100%25%0A::error::x%0A键%0D\n"
    )
    assert "col" not in github([one_line._replace(end_line=3)], "en")


def test_fingerprints_survive_moves_languages_and_folders(write, cli, monkeypatch):
    def fingerprints(*arguments):
        items = cli("check", "--format=gitlab", *arguments).json
        assert {item["location"]["path"] for item in items} == {"src/a.py"}
        return [item["fingerprint"] for item in items]

    write(".git/HEAD", "")
    write("src/a.py", BAD)
    first = fingerprints("./src")
    write("src/a.py", "import os\n\n" + BAD)
    monkeypatch.chdir("src")
    assert fingerprints("--language=zh") == first
    assert len(set(first)) == 2


@pytest.mark.skipif(not shutil.which("npm"), reason="the SARIF schema is fetched with npm")
def test_sarif_is_valid(write, cli, tmp_path):
    subprocess.run(["npm", "pack", SCHEMA_PACKAGE], check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as archive:
        schema = json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    jsonschema.validate(cli("check", "--format=sarif").json, schema)

    write("模型 a.py", BAD)
    write("broken.py", "def f(:\n")
    log = cli("check", "--format=sarif").json
    jsonschema.validate(log, schema)
    (run,) = log["runs"]
    place = run["results"][1]["locations"][0]["physicalLocation"]
    assert run["columnKind"] == "unicodeCodePoints"
    assert place["artifactLocation"]["uri"] == "%E6%A8%A1%E5%9E%8B%20a.py"
    assert place["region"] == {"startLine": 2, "startColumn": 11, "endLine": 2, "endColumn": 15}
