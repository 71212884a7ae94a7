"""Notes that rely on something in another file."""

import pytest

CONFIG = """\
LIMIT = 7.0


@dataclass
class ToyConfig:
    width: int = 48
    rate: float = 0.25
    base: float = 10000.0
    unused: int = 3
"""
MODEL = """\
from {module} import LIMIT, ToyConfig


def run(x, config):
    x = x.clamp(max=LIMIT)
    # 【算法层】 超过 7 的部分被截去
    keep = 1 - config.rate
    # 【算法层】 平均留下 75% 的通道
    return x * keep
    # 【结构层】 输出的宽度仍是 width
"""
HELPER = """\
def frequencies(base, steps):
    table = base**-steps
    # 【算法层】 底数默认是一万
    return table
"""


@pytest.fixture
def stale(cli):
    def stale(*paths):
        result = cli("check", "--since=HEAD", "--select=stale-note", "--format=json", *paths)
        assert result.status in (0, 1), result.err
        return [(finding["path"], finding["line"]) for finding in result.json["findings"]]

    return stale


@pytest.mark.parametrize("module", [".config", "toy.config", "config"])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("LIMIT = 7.0", "LIMIT = 10.0", [("toy/model.py", 6)]),
        ("0.25", "0.5", [("toy/model.py", 8)]),
        ("10000.0", "500000.0", [("toy/helper.py", 3)]),
        ("width:", "hidden:", [("toy/model.py", 10)]),
        ("= 3", "= 7", []),
        ("10000.0", "1e4", []),
        ("class ToyConfig:", "class ToyConfig(:", []),
    ],
)
def test_a_change_in_the_config_file(write, commit, stale, module, old, new, expected):
    write("toy/config.py", CONFIG)
    write("toy/model.py", MODEL.format(module=module))
    write("toy/helper.py", HELPER)
    commit()
    write("toy/config.py", CONFIG.replace(old, new))
    assert stale("toy/helper.py", "toy/model.py") == expected


def test_the_finding_names_the_other_file(write, commit, cli):
    write("config.py", CONFIG)
    write("model.py", MODEL.format(module="config"))
    commit()
    assert cli("check").status == 0  # The cache must not answer afterwards.
    write("config.py", CONFIG.replace("7.0", "9.0"))
    out = cli("check", "--since", "HEAD").out
    assert "| config.py:\n    | - LIMIT = 7.0\n    | + LIMIT = 9.0\n" in out
    assert cli("check", "--accept", "model.py:6").status == 0
    write("config.py", CONFIG.replace("7.0", "8.0"))
    assert cli("check", "--since", "HEAD").status == 1


def test_a_namesake_in_another_folder_is_not_the_import(write, commit, stale):
    for folder in ("one", "two"):
        write(f"{folder}/config.py", CONFIG)
    write("one/model.py", MODEL.format(module=".config"))
    write("one/helper.py", HELPER)
    commit()
    write("two/config.py", CONFIG.replace("7.0", "9.0").replace("10000.0", "5e5"))
    assert stale() == []


def test_a_file_with_its_own_config_ignores_the_one_beside_it(write, commit, stale):
    write("config.py", CONFIG)
    write("helper.py", f"class OwnConfig:\n    base: float = 10000.0\n{HELPER}")
    commit()
    write("config.py", CONFIG.replace("10000.0", "5e5"))
    assert stale() == []


def test_a_config_that_is_a_package(write, commit, stale):
    write("toy/config/__init__.py", CONFIG)
    write("toy/model.py", MODEL.format(module=".config"))
    commit()
    write("toy/config/__init__.py", CONFIG.replace("7.0", "9.0"))
    assert stale() == [("toy/model.py", 6)]


def test_each_config_of_a_folder_counts(write, commit, stale):
    other = "class TrainArgs:\n    steps = 5\n"
    write("config.py", CONFIG)
    write("train.py", other)
    write("helper.py", HELPER)
    commit()
    write("config.py", CONFIG.replace("10000.0", "5e5"))
    write("train.py", other.replace("5", "6"))
    assert stale() == [("helper.py", 3)]


OPS = "from config import LIMIT\n\n\ndef bound(x):\n    return x.clamp(max=LIMIT) * LIMIT\n"
CALLER = "from ops import bound\n\ny = bound(x)\n# 【算法层】 先截断，再缩放\n"
UNRELATED = """\
def read(file, rate=0.25):
    kept = file.take(rate)
    # 【工程层】 rate 默认是 0.25
    return file.read(1024)
    # 【工程层】 默认的缓冲区有 4096 字节
"""
SECOND = "\n\nclass VisionConfig:\n    rate: float = 0.25\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"config.py": CONFIG + SECOND}, {"config.py": CONFIG + SECOND.replace("0.25", "0.5")}),
        (
            {"model.py": "", "data.py": UNRELATED, "config.py": CONFIG.replace("48", "4096")},
            {"config.py": CONFIG.replace("0.25", "0.5")},
        ),
        (
            {},
            {
                "base.py": "class Base:\n    rate: float = 0.25\n",
                "config.py": "from base import Base\n"
                + CONFIG.replace("    rate: float = 0.25\n", "").replace(
                    "Config:", "Config(Base):"
                ),
            },
        ),
        (
            {},
            {
                "rates.py": "RATE = 0.25\n",
                "config.py": "from rates import RATE\n" + CONFIG.replace("0.25", "RATE"),
            },
        ),
        (
            {"model.py": "", "ops.py": OPS, "caller.py": CALLER},
            {"config.py": CONFIG.replace("LIMIT", "TOP"), "ops.py": OPS.replace("LIMIT", "TOP")},
        ),
    ],
    ids=["another class", "unrelated notes", "field moved", "literal named", "renamed twice over"],
)
def test_harmless_changes_in_other_files(write, commit, stale, before, after):
    files = {"config.py": CONFIG, "model.py": MODEL.format(module="config"), **before}
    for name, text in files.items():
        write(name, text)
    commit()
    for name, text in after.items():
        write(name, text)
    assert stale() == []
