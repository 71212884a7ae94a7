from pathlib import Path

BELOW = (Path(__file__).parents[1] / "fixtures" / "rules" / "below.py").read_bytes()


def test_notes(write, cli):
    write(
        "a.py",
        "# plain\ny = f(x)  # (B, T) -> (B, 2*T)\n# 【数据流层】 y.shape=(B, 2T) | dtype=torch.int64\n",
    )
    plain, tagged = cli("notes", "a.py", "--format=json").json["notes"]
    assert (plain["line"], plain["layer"], plain["statement_line"]) == (2, None, 2)
    (claim,) = plain["claims"]
    assert (claim["target"], claim["dims"], claim["dtype"]) == (None, ["B", "2*T"], None)
    assert claim["inputs"] == [{"target": None, "dims": ["B", "T"]}]
    assert (tagged["layer"], tagged["statement_line"]) == ("数据流层", 2)
    assert "claims y: (B, 2T) dtype=int64" in cli("notes", "a.py").out


def test_notes_of_an_unreadable_file(write, cli):
    write("a.py", "def f(:\n")
    result = cli("notes", "a.py")
    assert (result.status, "syntax error" in result.err) == (2, True)


def test_report(write, cli):
    write("model.py", BELOW)
    write("script.py", "print(1)\n")
    (file,) = cli("report", "--format=json").json["files"]
    assert (file["annotated"], file["statements"]) == (9, 15)
    assert (file["tagged_lines"], file["code_lines"]) == (13, 20)
    assert file["layers"] == {"结构层": 2, "数据流层": 4, "算法层": 2, "工程层": 3}
    assert [(found["name"], found["core"]) for found in file["classes"]] == [("Attention", True)]
    assert "60.0%" in cli("report").out
    assert len(cli("report", "--all", "--format=json").json["files"]) == 2


def test_markdown_report_keeps_names_literal(write, cli):
    write("a|<b>_.py", BELOW)
    assert "| a\\|\\<b\\>\\_.py | 15 |" in cli("report", "--format=markdown").out


def test_order_is_leaves_first_across_files_and_survives_cycles(write, cli):
    write("pkg/model.py", """
        from .layers import Norm as N
        from pkg import layers

        class Model:
            def __init__(self, scale):
                self.block = Block(scale)

        class Block:
            def forward(self, x):
                return N()(layers.rotate(x))

        def scale(): return ping()
        def ping(): return pong()
        def pong(): return ping()
        """)  # fmt: skip
    write("pkg/layers.py", "class Norm: pass\ndef rotate(x): return x\n")
    steps = {step["name"]: step for step in cli("order", "--format=json").json["order"]}
    assert steps["Block"]["uses"] == ["Norm", "rotate"]
    assert steps["Model"]["uses"] == ["Block"]
    assert list(steps) == ["Norm", "rotate", "pong", "Block", "ping", "Model", "scale"]


def test_order_keeps_two_models_classes_of_one_name_apart(write, cli):
    write("a/moe.py", "class MoE: pass\n")
    write("b/moe.py", "class Gate: pass\nclass MoE:\n    gate = Gate()\n")
    for name in "ab":
        write(f"{name}/model.py", f"from {name}.moe import MoE\nclass Model:\n    part = MoE()\n")
    steps = cli("order", "--format=json").json["order"]
    assert [step["level"] for step in steps if step["name"] == "Model"] == [1, 2]
