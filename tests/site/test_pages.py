import markdown
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.settings import Settings
from annolint.site.diagram import count_text, draw
from annolint.site.evidence import FileEvidence, Module
from annolint.site.links import complete_links
from annolint.site.page import Page, Slugs
from annolint.site.source_page import SourceFile, render_source


def beside(page):
    """Each noted statement's code, with the text of its notes."""
    return {
        " ".join(row.find("al-own")[0].text.split()) if row.find("al-own") else None: [
            note.text for note in row.find("al-note")
        ]
        for row in page.find("al-row")
        if row.find("al-note")
    }


def code(page):
    return "".join(block.text for block in page.find("pre"))


def links(node):
    return {
        a.text: a.attributes["href"]
        for a in node.find("a")
        if a.text and "class" not in a.attributes
    }


@pytest.mark.parametrize(
    "body",
    [
        "    # 【结构层】 first 是甲\n    first = x\n    # 【结构层】 second 是乙\n    second = x\n",
        "    first = x\n    # 【结构层】 first 是甲\n    second = x\n    # 【结构层】 second 是乙\n",
        "    first = x  # 【结构层】 first 是甲\n    second = x  # 【结构层】 second 是乙\n",
    ],
    ids=["above", "below", "trailing"],
)
def test_a_note_stands_beside_its_own_statement(render, body):
    page = render({"m.py": f"def f(x):\n    x += 1\n{body}    return x\n"})["m"]
    assert beside(page) == {"first = x": ["结构层first 是甲"], "second = x": ["结构层second 是乙"]}


def test_comments_inside_a_statement_keep_their_own_lines(render):
    source = """
        y = f(
            a,  # the first
            # the second
            b,
        )  # the call
    """
    expected = {"a,": ["the first"], "b,": ["the second"], ")": ["the call"]}
    assert beside(render({"m.py": source})["m"]) == expected


def test_docstrings_directives_and_loose_comments_stay_in_the_code(render):
    source = '''
        #!/usr/bin/env python
        # Copyright nobody

        """Two
            lines."""
        import os  # noqa: F401
        # print(os.name)
        x = 1

        # 【工程层】 悬空的注释
    '''
    page = render({"m.py": source})["m"]
    assert code(page) == (
        '#!/usr/bin/env python\n# Copyright nobody\n\n"""Two\n    lines."""\n'
        "import os  # noqa: F401\n# print(os.name)\nx = 1\n\n"
    )
    assert beside(page) == {None: ["工程层悬空的注释（未附着于任何语句）"]}


def test_a_wrapped_chinese_note_is_joined_and_a_list_is_not(render):
    source = "x = 1\n# 【结构层】 前半句，\n# 后半句：\n# 1. 甲\n# 2. 乙\n"
    (note,) = render({"m.py": source})["m"].find("al-note")
    assert "前半句，后半句" in note.text
    assert len(note.find("br")) == 2


@pytest.mark.parametrize(
    ("cookie", "encoding", "newline"),
    [("", "utf-8-sig", "\r\n"), ("coding: gbk", "gbk", "\n"), ("", "utf-8", "\r")],
)
def test_a_file_reads_the_same_however_it_was_saved(render, cookie, encoding, newline):
    source = f"# {cookie}\n\ndef f(x):\n\ty = x\n\t# 【结构层】 y 是结果\n\treturn y"
    page = render({"m.py": source.replace("\n", newline).encode(encoding)})["m"]
    assert beside(page) == {"y = x": ["结构层y 是结果"]}
    assert code(page).endswith("def f(x):\n\ty = x\n\treturn y\n")


def test_with_no_run_claims_are_unchecked(render):
    pages = render(
        {"m.py": "y = f(x)  # (B, S)\nz = y\n# 【数据流层】 z.shape=(B, S) | dtype=bool\n"}
    )
    assert [claim.text for claim in pages["m"].find("al-claim")] == ["未验证", "未验证"]
    assert "2 条未验证" in pages[""].text


@pytest.mark.parametrize(
    "text",
    [
        *["$x^$", r"$\foo{a}$", r"$\frac{a$", "costs $5 or $6", "$ a $"],
        *["$HOME/$USER", "${root}/${name}.pt", "$(pwd):$(id)", "${a}和${b}", "$a,$b"],
    ],
)
def test_what_is_no_formula_shows_as_written(render, text):
    (note,) = render({"m.py": f"x = 1  # so {text}\n"})["m"].find("al-note")
    assert (note.text, note.find("math")) == (f"so {text}", [])


@pytest.mark.parametrize(
    ("text", "drawn"),
    [("the $n$th", "n"), (r"2$\times$faster", "×"), ("设$x$为", "x"), (r"$\\alpha + 1$", "α+1")],
)
def test_a_formula_may_touch_a_word_or_double_its_backslashes(render, text, drawn):
    page = render({"m.py": f'"""{text}"""\nx = 1  # so {text}\n'})["m"]
    assert [formula.text for formula in page.find("math")] == [drawn] * 2


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("`^a$` or `^b$`", ["^a$", "^b$"]),
        ("`$x$` or `$$y$$`", ["$x$", "$$y$$"]),
        ("``a.b`` or :func:`c`", ["a.b", "c"]),
    ],
)
def test_backticks_pair_up_and_hold_no_formula(render, text, quoted):
    (note,) = render({"m.py": f"x = 1  # so {text}\n"})["m"].find("al-note")
    assert [part.text for part in note.find("code")] == quoted
    assert note.text == "so " + text.replace("`", "")


@pytest.mark.parametrize(
    "lines",
    [
        ["The mask:", "  [[1, 0],", "   [1, 1]]"],
        ["+---+", "| a |", "+---+"],
        ["name    size", "q       8"],
        ["x ──┐", "y ──┘"],
        ["=======", "Helpers"],
    ],
)
def test_a_drawing_keeps_its_layout_in_the_code(render, lines):
    source = "".join(f"# {line}\n" for line in lines) + "x = 1\n"
    page = render({"m.py": source})["m"]
    assert (code(page), beside(page)) == (source, {})


def test_the_rows_of_a_matrix_in_a_note_are_not_joined(render):
    (note,) = render({"m.py": "x = 1\n# 【算法层】 [[1, 0],\n# [1, 1]]\n"})["m"].find("al-note")
    assert len(note.find("br")) == 1


def test_a_docstring_with_an_unknown_escape_raises_no_warning(render, recwarn):
    page = render({"m.py": 'class A:\n    """Finds \\d."""\n'})[""]
    assert page.find("al-class")[0].attributes["title"] == "Finds \\d."
    assert [str(each.message) for each in recwarn if "escape" in str(each.message)] == []


def test_a_formula_carries_no_markup_or_link(render):
    source = r"x = 1  # $\text{<script>a</script>} + \href{javascript:a}{b} < \style{color:red}{c}$"
    (formula,) = render({"m.py": source})["m"].find("math")
    assert "<script>a</script>" in formula.text
    assert not any({"href", "style"} & node.attributes.keys() for node in formula.walk())


def test_a_symbol_may_be_tied_in_latex(render):
    source = "angle = 1\n# 【算法层】 $\\theta = 1$，$\\theta$ 对应 angle\n"
    marked = render({"m.py": source})["m"].find("mi")
    assert [(node.text, node.attributes["data-var"]) for node in marked] == [("θ", "angle")] * 2


def test_names_link_to_their_definitions_through_any_import(render):
    pages = render(
        {
            "pkg/__init__.py": "from .parts import Norm\n",
            "pkg/parts.py": "class Norm:\n    def forward(self): ...\nclass Linear: ...\n",
            "pkg/extra.py": "def helper(): ...\ndef shadowed(): ...\ndef far_away(): ...\n",
            "model.py": """
                import pkg.parts as p
                from pkg import Norm as Renamed
                from pkg.extra import helper, shadowed
                from torch.nn import Linear

                class Block(p.Norm):
                    def __init__(self):
                        self.norm = Renamed()
                    def run(self, shadowed):
                        return self.norm(helper(shadowed)), self.forward(), Linear()
                        # 【结构层】 另见 far_away
            """,
        }
    )
    parts, extra = "../pkg/parts/index.html", "../pkg/extra/index.html"
    (page,) = (page for folder, page in pages.items() if folder.endswith("/model"))
    found = links(page.find("al-row")[-1])
    assert {name: href.removeprefix("../") for name, href in found.items()} == {
        "norm": f"{parts}#class-Norm",
        "helper": f"{extra}#def-helper",
        "forward": f"{parts}#def-Norm-forward",
        "far_away": f"{extra}#def-far_away",
    }


def test_a_cycle_of_imports_or_bases_ends(render):
    pages = render(
        {
            "a.py": "from b import *\nfrom b import X\nclass A(A):\n    def f(self): self.g(X, Y)\n",
            "b.py": "from a import *\nfrom a import X\n",
        }
    )
    assert links(pages["a"].find("section")[1]) == {}


def test_with_no_run_the_diagram_comes_from_the_constructors(render):
    source = """
        from torch import nn
        class Block(nn.Module):
            def __init__(self):
                self.proj = nn.Linear(1, 1)
                self.inner = Block()
            def forward(self): ...
        class Net(nn.Module):
            def __init__(self):
                self.blocks = nn.ModuleList([Block()])
            def forward(self): ...
    """
    (diagram,) = render({"m.py": source})[""].find("svg")
    labels = [text.text for text in diagram.find("text") if text.text]
    assert labels == ["Net", "blocks: Block", "proj", "Linear", "inner", "Block"]


def test_the_variants_of_one_model_leave_a_diagram_for_the_others(render):
    def model(name, size):
        parts = "".join(f"        self.p{i} = nn.Linear(1, 1)\n" for i in range(size))
        return f"class {name}:\n    def __init__(self):\n{parts}    def forward(self): ...\n"

    files = {"a.py": model("A2", 2) + model("A4", 4) + model("A3", 3), "b.py": model("B", 1)}
    assert [svg.find("text")[0].text for svg in render(files)[""].find("svg")] == ["A4", "B", "A3"]


def test_markdown_leaves_the_formulas_of_a_guide_alone(render):
    guide = r"*甲* $\{a\}_{i} * b_{j} * c$ 和 ${a}/${b}"
    (lead, *_) = render({"m.py": "x = 1\n", "GUIDE.md": guide})[""].find("p")
    assert [part.text for part in lead.find("em")] == ["甲"]
    assert (len(lead.find("math")), len(lead.find("msub"))) == (1, 2)
    assert lead.text.endswith(" 和 ${a}/${b}")


def test_a_guide_links_files_and_names_and_loads_nothing(render):
    guide = "# 甲导读\n\n`m.py`、`f`、[无](none.md) ![图](https://example.invalid/a.png)\n\n## 乙\n"
    page = render({"m.py": "def f(): ...\n", "GUIDE.md": guide.encode("utf-8-sig")})[""]
    lead = page.find("p")[0]
    assert (page.find("h1")[0].text, lead.text) == ("甲", "m.py、f、无 图")
    assert links(lead) == {"m.py": "m/index.html", "f": "m/index.html#def-f"}


def test_names_that_would_collide_get_their_own_pages(render):
    names = ["a b.py", "a-b.py", "A#b.py", "glossary.py", "index.py", ".py.py", "模型.py"]
    pages = render(dict.fromkeys(names, "x = 1\n"))
    assert len({folder.casefold() for folder in pages}) == len(names) + 2
    assert {page.find("h1")[0].text for page in pages.values()} >= {*names, "术语表"}


def test_slugs_never_repeat():
    slugs = Slugs()
    assert [slugs.take(name) for name in ("a", "a-2", "A", "?")] == ["a", "a-2", "A-3", "_"]


def test_alike_blocks_fold_into_one_box_but_a_sequence_keeps_its_order(parse):
    blocks = [
        Module(str(i), "Block", children=(Module("mix", "Far" if i % 2 else "Near"),))
        for i in range(10)
    ]
    steps = [Module(str(i), kind) for i, kind in enumerate(["Linear", "ReLU", "Linear"])]
    parts = (
        Module("layers", "ModuleList", children=tuple(blocks)),
        Module("head", "Sequential", children=tuple(steps)),
    )
    diagram = parse(*draw([Module("", "Net", children=parts)], lambda module: None))
    assert [name.text for name in diagram.find("al-name")] == [
        "Net", "layers.0,2,…,8 ×5: Block", "mix", "layers.1,3,…,9 ×5: Block", "mix",
        "head: Sequential", "0", "1", "2",
    ]  # fmt: skip


def test_parameter_counts_are_rounded():
    counts = [72, 7168, 999_999, 671_026_404_352]
    assert list(map(count_text, counts)) == ["72", "7.17K", "1M", "671B"]


PIECES = [
    *"<>&*_[]()`{}'\"|!\t \\θ值", "<script>", "</div>", "```", "{{ x }}", "&amp;", "键值缓存",
    "θ对应x", "(B, S)", "x.shape=", "f", "--8<--", "<!--", "{--a--}",
]  # fmt: skip


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_note_survives_rendering_and_markdown(parse, text):
    source = f"def f(x):\n    y = x\n    # 【工程层】 {text}\n    return {text!r}\n"
    file = SourceFile(
        "m.py", source.encode(), Settings(placement="below"), "m", "m", FileEvidence()
    )
    rendered = render_source(file)
    html = complete_links(rendered.html, "m", lambda name, anywhere: None)
    exported = Page("m", "m", html).markdown.split("---\n\n", 1)[1]
    page = parse(markdown.markdown(exported, extensions=["extra", "pymdownx.superfences"]))
    (note,) = page.find("al-note")
    for claim in note.find("al-claim"):
        index = note.children.index(claim)
        note.children[index - 1 : index + 1] = [note.children[index - 1][:-1]]
    # A pair of backticks becomes code type.
    assert note.text.replace("`", "") == "工程层" + text.strip().replace("`", "")
    assert code(page) == f"def f(x):\n    y = x\n    return {text!r}\n"
    assert len(page.find("script")) == 1


def test_a_formula_may_run_over_several_comment_lines(render):
    source = "# \\begin{align}\n# a    &= 1 \\\\\n# b &= 2\n# \\end{align}\nx = 1\n"
    assert [row.text for row in render({"m.py": source})["m"].find("mtr")] == ["a=1", "b=2"]


def test_the_reading_path_keeps_two_models_with_the_same_names_apart(render):
    files = {}
    for model in ("one", "two"):
        files[f"{model}/moe.py"] = "class MoE: ...\n"
        files[f"{model}/net.py"] = f"from {model}.moe import MoE\nclass Net:\n    part = MoE()\n"
    (path,) = render(files)["two"].find("al-levels")
    hrefs = [link.attributes["href"] for link in path.find("a")]
    assert hrefs == ["moe/index.html#class-MoE", "net/index.html#class-Net"]
