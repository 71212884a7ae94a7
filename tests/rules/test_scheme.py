from pathlib import Path

import pytest

from annolint.classify import find_core_classes
from annolint.settings import Settings
from annolint.source.reader import read_document

BELOW = (Path(__file__).parents[1] / "fixtures" / "rules" / "below.py").read_text(encoding="utf-8")
CLAIM = "shape=(B, D) | dtype=torch.float32"


def in_function(*lines):
    return "def f(x, mask):\n" + "".join(f"    {line}\n" for line in lines)


def test_a_well_annotated_model_passes(lint):
    assert lint(BELOW) == []


def test_a_helper_script_needs_no_notes(lint):
    assert lint("import sys\n\n# 打印KV缓存\nprint(sys.argv)\n") == []


@pytest.mark.parametrize(
    "tag",
    [
        "【数据流】",
        "[算法层]",
        "【算发层】",
        "【工 程层】",
        "［结构层］",
        "(结构层)",
        "算法层：",
        "1. 【算法层】",
        "**【算法层】**",
        "【结构层/算法层】",
        "【实现层】",
        "【结构层",
        "【數據流層】",
    ],
)
def test_near_miss_tags(tag, lint):
    assert lint(f"y = 1\n# {tag} 放大输入\n") == [("AL101", 2, 3)]


@pytest.mark.parametrize(
    "text",
    [
        "【注意】 别改",
        "【卷积层】 两层",
        "【输出层】 分类",
        "[B, S]",
        "[1] 见文献",
        "算法层面没有区别",
        "(算法) 见上",
    ],
)
def test_other_labels_are_prose(text, lint):
    assert lint(f"y = 1\n# {text}\n") == []


@pytest.mark.parametrize("start", ["#", "#  ", "#\u3000", "# \u3000", "## ", "#\t"])
def test_spacing(start, lint):
    assert lint(f"y = 1\n{start}【工程层】 常量折叠\n") == [("AL102", 2, 1)]


def test_no_space_after_the_tag_is_fine(lint):
    assert lint("y = 1\n# 【工程层】常量折叠\n") == []


@pytest.mark.parametrize(
    "text",
    [
        "", "shape dtype", "形状 | 数据类型", "shape=? dtype=?", "TODO", "todo: 补上公式", "待补充", "...", "同上",
        "xxx", "初始化", "这里进行计算", "先转置。等等，不对，应该先缩放", "Wait, is this right?",
        "好的，以下是添加注释后的代码", "希望这对你有所帮助", "啊啊啊啊",
        "shape=(...), dtype=...", "此处省略", "无特殊说明", "见论文", "asdf", "希望对你有帮助！",
    ],
)  # fmt: skip
def test_empty_notes(text, lint):
    assert lint(f"y = 1\n# 【数据流层】 {text}\n") == [("AL103", 2, 1)]


@pytest.mark.parametrize(
    "text",
    [
        "残差连接",
        "归一化",
        "权重不对称",
        "偏置、增益等等，都不衰减",
        "无偏置",
        "省略偏置以节省显存",
        "RMSNorm",
        "8/3≈2.7",
        "TODO: torch 2.5 之后可改用 enable_gqa，省掉这次复制",
        "让我们的实现可复现",
        "权重之和为 1\n# TODO: 补上小量",
    ],
)
def test_short_notes_are_not_empty(text, lint):
    assert lint(f"y = 1\n# 【工程层】 {text}\n") == []


def test_a_copy_of_the_code_says_nothing(lint):
    assert lint(in_function("y = x.relu()", "# 【工程层】 y = x.relu()")) == [("AL103", 3, 5)]


def test_a_note_may_follow_another_trailing_comment(lint):
    assert lint(in_function(f"y = x  # copy  # 【数据流层】 z.{CLAIM}")) == [("AL402", 2, 29)]
    assert lint(in_function("y = x", f"# z = x  # 【数据流层】 z.{CLAIM}")) == []


def test_one_sentence_stamped_everywhere_is_padding(lint):
    lines = [line for n in range(4) for line in (f"y{n} = x + {n}", "# 【工程层】 这一步很重要")]
    assert lint(in_function(*lines)) == [("AL103", n, 5) for n in (5, 7, 9)]
    assert lint(in_function(*lines[:6])) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y.shape=(B, D)", [("AL105", 3, 22)]),
        ("这一步很关键", [("AL105", 3, 5)]),
        ("y.shape=(B, D) | dtype=x.dtype", []),
        ("y 不参与梯度计算", []),
        ("用完即释放", []),
        ("图例：B=x.shape[0]，D=x.shape[1]", []),
    ],
)
def test_dataflow_notes(text, expected, lint):
    assert lint(in_function("y = x + 1", f"# 【数据流层】 {text}")) == expected


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (in_function("pass", "# 【工程层】 留给子类"), 3),
        (in_function("...  # 【工程层】 留给子类"), 2),
        (in_function("y = x", "", "# 【工程层】 不做拷贝", "return y"), 4),
        (in_function("y = x", "# y = x.clone()", "# 【工程层】 不做拷贝"), 4),
        (in_function("y = x", "# y = x.clone()", "", "# 【工程层】 不做拷贝"), 5),
        (f"# 【数据流层】 {CLAIM}\ny = 1\n", 1),
        ("def f():\n    return 1\n\n\n# 【结构层】 第二个函数\ndef g():\n    return 2\n", 5),
    ],
)
def test_detached_below(source, line, lint):
    assert [found[:2] for found in lint(source, placement="below")] == [("AL401", line)]


@pytest.mark.parametrize(
    "source",
    [
        in_function("y = x", "# 【工程层】 不做拷贝"),
        in_function("y = x", "# 【工程层】 不做拷贝", "", "return y"),
        in_function("if x:", "    y = x", "    # 【工程层】 不做拷贝", "return y"),
    ],
)
def test_detached_above(source, lint):
    assert [code for code, _, _ in lint(source, placement="above")] == ["AL401"]


@pytest.mark.parametrize(
    "source",
    [
        "import torch\n\n# 【工程层】 只依赖这一个库\ny = 1\n",
        "y = 1\n\n\n# 【工程层】 常量折叠\ndef f():\n    return y\n",
        "y = 1\n# fmt: off\n# 【工程层】 常量折叠\n",
        "class Marker(Exception):\n    # 【结构层】 只用来区分异常来源\n    pass\n",
        "# 【工程层】 本文件只依赖标准库\nimport os\n",
    ],
)
def test_gaps_that_pass(source, lint):
    assert lint(source) == []


def test_a_name_of_another_function_does_not_count(lint):
    source = f"x = 1\ndef f(x):\n    return x\ndef g(h):\n    y = h\n    # 【数据流层】 x.{CLAIM}\n"
    assert lint(source) == [("AL402", 6, 14)]


@pytest.mark.parametrize(
    ("note", "known"),
    [
        ("【结构层】 out_proj 把结果投影回去", False),
        ("【算法层】 角度随位置线性增长，θ对应inv_freq", False),
        (f"【数据流层】 self.missing.{CLAIM}", False),
        ("【算法层】 角度随位置线性增长，θ对应freqs", True),
        ("【算法层】 缩放不改变排序，d对应head_dim", True),
        ("【算法层】 逐位置进行，i 对应 token 的下标，σ 对应 sigmoid", True),
        ("【结构层】 门控部分见 MLP.forward", True),
        ("【工程层】 repeat_kv 在这里没有必要", True),
    ],
)
def test_names(note, known, lint):
    source = f"""
        class Rotation(nn.Module):
            def __init__(self, config):
                self.freqs = config.head_dim
            def turn(self, x):
                y = x * 2
                # {note}
        """
    assert [code for code, _, _ in lint(source)] == ([] if known else ["AL402"])


def test_an_inserted_statement_misplaces_a_note(lint):
    note = f"# 【数据流层】 q.{CLAIM}"
    assert lint(in_function("q = x", "k = x", note)) == [("AL403", 4, 14)]
    assert lint(in_function(note, "k = x", "q = x"), placement="above") == [("AL403", 2, 14)]
    assert lint(in_function(note, "q = x", "return 1"), placement="below") == [("AL403", 2, 14)]


def test_a_formula_belongs_to_the_variable_it_defines(lint):
    note = "# 【算法层】 s=2·x，s对应scores"
    assert lint(in_function("scores = x * 2", "n = 1", note)) == [("AL403", 4, 22)]


@pytest.mark.parametrize(
    "lines",
    [
        ("q = x", "k = q + 1", f"# 【数据流层】 q.{CLAIM}"),
        ("q = x; k = x", f"# 【数据流层】 q.{CLAIM}"),
        ("for h in x:", f"    # 【数据流层】 h.{CLAIM}", "    y = 1"),
        ("for h in x:", "    y = h", f"# 【数据流层】 y.{CLAIM}"),
        ("y = x", "y.add_(1)", f"# 【数据流层】 y.{CLAIM}"),
        ("y = x", "return y", f"# 【数据流层】 y.{CLAIM}"),
    ],
)
def test_notes_in_their_place(lines, lint):
    assert lint(in_function(*lines)) == []


def model(name="Block", notes=0, note="# 【工程层】 第 {n} 步单独成行，便于打断点", statements=10):
    body = [
        f"        y{n} = x\n" + f"        {note.format(n=n)}\n" * (n < notes)
        for n in range(statements)
    ]
    return f"class {name}:\n    # 【结构层】 残差块\n    def forward(self, x):\n" + "".join(body)


def test_density_threshold_is_inclusive(lint):
    assert lint(model(notes=2)) == []
    assert lint(model(notes=2, statements=11)) == [("AL201", 1, 1)]


def test_padding_earns_nothing_under_any_selection(lint):
    padded = model(notes=10, note="# 【数据流层】 shape dtype")
    assert lint(padded, select=("AL201",)) == [("AL201", 1, 1)]


def test_core_classes_need_more(lint):
    assert sorted(lint(model("MLA", notes=3))) == [
        ("AL104", 1, 7),
        ("AL104", 1, 7),
        ("AL201", 1, 7),
    ]


@pytest.mark.parametrize(
    "path", ["tests/model.py", "test_model.py", "a/model_test.py", "conftest.py"]
)
def test_tests_are_no_model_files(path, lint):
    assert lint(model(), path) == []
    assert lint(model(), path, model_files=("*.py",)) == [("AL201", 1, 1)]


CORE = "MLA CLIPMLP MLPMixer Qwen2MoeSparseMoeBlock RoPE2D my_attention SwiGLUFeedForward Expert GPTNeoXMlp"
NOT_CORE = (
    "XMLAdapter Property EUROPE Expertise Qwen2MoeForCausalLM OlmoeModel OlmoeRMSNorm Qwen2MoeModel"
)


@pytest.mark.parametrize("name", [*CORE.split(), *NOT_CORE.split()])
def test_core_class_names(name):
    assert core_classes(model(name)) == ({name} & set(CORE.split()))


def core_classes(source):
    module = read_document(source.encode(), "m.py").module
    return {scope.name for scope in find_core_classes(module, Settings().core_classes)}


def test_a_family_name_makes_no_core_class():
    source = (
        "class Qwen2MoePreTrainedModel: ...\n" + model("Qwen2MoeRMSNorm") + model("Qwen2MoeMLP")
    )
    assert core_classes(source) == {"Qwen2MoeMLP"}


@pytest.mark.parametrize(
    "lines",
    [
        ("y = x", f"# 【数据流层】 z.{CLAIM}  # annolint: ignore[unknown-name] from the caller"),
        ("y = x  # annolint: ignore[AL402]", f"# 【数据流层】 z.{CLAIM}"),
        ("y = x", "# annolint: ignore[unknown-name] why", f"# 【数据流层】 z.{CLAIM}"),
        ("y = x", f"# 【数据流层】 z.{CLAIM}", "# annolint：ignore［unknown-name］ 全角"),
        ("# annolint: ignore-file[unknown-name]", "y = x", "y = y", f"# 【数据流层】 z.{CLAIM}"),
        ("y = x  # annolint: ignore[refuted-claim] judged by verify",),
    ],
)
def test_suppressions(lines, lint):
    assert lint(in_function(*lines)) == []


@pytest.mark.parametrize(
    "directive", ["ignore[unknown-name]", "ignore[unknwn-name]", "ignore", "ignore[]"]
)
def test_useless_suppressions(directive, lint):
    assert lint(f"y = 1  # annolint: {directive}\n") == [("AL002", 1, 8)]


def test_noqa_silences_nothing(lint):
    assert lint(in_function("y = x", f"# 【数据流层】 z.{CLAIM}  # noqa")) == [("AL402", 3, 14)]
