"""The plugin, the export, and this project's own site."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from annolint.settings import read_toml

ROOT = Path(__file__).parents[2]
SOURCE = "class Net:\n    # 【结构层】 键值缓存 a_b*c*d {{ x }}\n    def forward(self):\n        return Net\n"


@pytest.fixture
def mkdocs(tmp_path):
    """Builds strictly, with the checkout's entry point even where annolint is not installed."""
    points = read_toml(ROOT / "pyproject.toml")["project"]["entry-points"]["mkdocs.plugins"]
    metadata = tmp_path / ".metadata/annolint-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: annolint\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[mkdocs.plugins]\nannolint={points['annolint']}\n")
    path = os.pathsep.join(map(str, [ROOT, metadata.parent]))

    def mkdocs(config):
        command = [sys.executable, "-m", "mkdocs", "build", "--strict", "-f", config]
        return subprocess.run(
            [*command, "-d", tmp_path / "built"],
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )

    return mkdocs


def built(name):
    return Path("built", name).read_text("utf-8")


def test_the_plugin_joins_a_site_that_has_its_own_pages(mkdocs, write, parse, broken_links):
    write("src/net.py", f"{SOURCE}import numpy\nx = numpy.zeros((2, 3))  # (2, 3)\n")
    write("docs/index.md", "# Mine\n\n[Net](code/net/index.md#class-Net)\n")
    write(
        "mkdocs.yml",
        """
        site_name: Mine
        theme: {name: material, font: false}
        validation: {anchors: warn}
        plugins:
          - annolint: {paths: [src], runs: [PYTHON src/net.py], labels: {net.py: 小号}}
        """.replace("PYTHON", sys.executable),
    )
    result = mkdocs("mkdocs.yml")
    assert result.returncode == 0, result.stderr
    assert broken_links(Path("built")) == []
    page = parse(built("code/net/index.html"))
    assert "a_b*c*d {{ x }}" in page.find("al-note")[0].text
    assert [page.find(part)[0].text for part in ("option", "samp")] == ["小号", "(2, 3) float64"]
    assert {"Mine", "源码", "Net.forward"} <= {
        link.text.strip() for link in page.find("md-nav__link")
    }


def test_the_plugin_fails_a_strict_build_on_an_unreadable_file(mkdocs, write):
    write("good.py", "x = 1\n")
    write("bad.py", "def f(:\n")
    write("docs/index.md", "# Mine\n")
    result = mkdocs(write("mkdocs.yml", "site_name: Mine\nplugins: [annolint]\n"))
    assert result.returncode != 0
    assert "bad.py:1:" in result.stderr and "Traceback" not in result.stderr


def test_exported_pages_build_with_no_plugin(mkdocs, cli, write, parse, broken_links):
    write("net.py", SOURCE)
    assert cli("site", "--export", "--out", "docs").status == 0
    result = mkdocs(write("mkdocs.yml", "site_name: Mine\ntheme: material\n"))
    assert result.returncode == 0, result.stderr
    assert broken_links(Path("built")) == []
    assert "a_b*c*d {{ x }}" in parse(built("net/index.html")).find("al-note")[0].text


def test_the_renderer_does_not_import_mkdocs(write, environment):
    write("net.py", SOURCE)
    script = (
        "import sys; sys.modules['mkdocs'] = None; from annolint.cli import main;"
        "sys.exit(main(['site', '--export']))"
    )
    subprocess.run([sys.executable, "-c", script], env=environment)
    assert Path("site/net/index.md").is_file()


def test_our_own_site_holds_the_references_and_every_model(mkdocs, write, broken_links):
    # `make docs` builds it with its runs, which take a while.
    config = (ROOT / "mkdocs.yml").read_text("utf-8")
    config = config.replace("  annolint:\n", "  annolint:\n    runs: []\n")
    for name in ("annolint", "docs", "glossary", "model_src", "pyproject.toml"):
        Path(name).symlink_to(ROOT / name)
    result = mkdocs(write("mkdocs.yml", config))
    assert result.returncode == 0, result.stderr
    assert broken_links(Path("built")) == []
    assert "AL402" in built("reference/rules.html")
    assert "min-density" in built("reference/settings.html")
    assert "--export" in built("reference/commands.html")
    models = [guide.parent.name for guide in ROOT.glob("model_src/*/GUIDE.md")]
    assert models and all("阅读路线" in built(f"code/{model}/index.html") for model in models)
