"""Changes beside a note: what shows that the note relies on them, and what must stay silent."""

import pytest
from hypothesis import given, settings

from annolint.drift.arithmetic import computes_otherwise
from annolint.drift.numerals import numbers
from tests.drift.edit_sets import source_text, stale_notes
from tests.drift.test_edits import EXPRESSIONS, form


def differs(was, now):
    return computes_otherwise(form(was).tokens, form(now).tokens)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("1 / math.sqrt(d)", "1 / d"),
        ("a * b - c", "a * b + c"),
        ("f(a)[:, None] - f(b)", "f(b) - f(a)[:, None]"),
        ("ones(n, n).triu(1)", "ones(n, n).triu(2)"),
        ("ones(n, n).triu()", "ones(n, n).tril()"),
        ("exp(-x).view(n, -1)", "exp(x).view(n, -1)"),
        ("f(x.view(n, -1), keep=True)", "f(x.view(n, -1), keep=False)"),
    ],
)
def test_another_value(was, now):
    assert differs(was, now)
    assert differs(now, was)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("1 / math.sqrt(d)", "d**-0.5"),
        ("x.square()", "x * x"),
        ("x.pow(2)", "x**2"),
        ("torch.exp(x)", "x.exp()"),
        ("a @ b", "torch.matmul(a, b)"),
        ("a * b", "b * a"),
        ("1 / x", "1.0 / x"),
        ("x.sum(-1)", "x.sum(dim=2)"),
        ("arange(n)", "arange(0, n, device=x.device)"),
        ("f(x).view(b, -1)", "f(x).view(b, s * d)"),
        ("self.f[0](x).transpose(1, 2)", "self.f[0](x).transpose(2, 1)"),
    ],
)
def test_another_spelling(was, now):
    assert not differs(was, now)
    assert not differs(now, was)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(EXPRESSIONS)
def test_a_factor_counts_except_within_a_layout_call(code):
    assert differs(f"y = {code}", f"y = ({code}) * 2")
    assert not differs(f"y = ({code}).view({code})", f"y = ({code}).view(({code}) * 2)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("底数是一万，也可取五十万", [10_000, 500_000]),
        ("三十二个头，两层，二百五十六", [32, 2, 256]),
        ("丢掉一成，即百分之十", [0.1, 0.1]),
        ("取百万分之一", [1e-6]),
        ("十分重要，万一溢出，千万别统一成半精度", []),
        ("第三层一成不变，一一对应，只有一个", []),
    ],
)
def test_chinese_numerals(text, expected):
    assert list(numbers(text)) == expected


FEED = "x = x + self.moe(self.norm2(x))"
ROUTER = "self.router = Router(config)"
ROTATE = "first = left * cos - right * sin"
HALVES = "left, right = x.chunk(2, dim=-1)"
ANGLES = "cos, sin = angle.cos(), angle.sin()"
NEXT = "\n        "


@pytest.mark.parametrize(
    ("was", "now", "said"),
    [
        (FEED, "x = self.moe(self.norm2(x))", "再接残差"),
        (FEED, "x = self.norm2(x + self.moe(x))", "先归一化"),
        (FEED, "x = self.moe(self.norm2(x)) + x", None),
        (FEED, "x += self.moe(self.norm2(x))", None),
        (ROUTER, f"{ROUTER}{NEXT}self.shared_expert = GatedMLP(config)", "没有共享专家"),
        (ROUTER, f"{ROUTER}{NEXT}self.shared = None", None),
        (ROUTER, f"{ROUTER}{NEXT}self.calls = 0", None),
        ("self.gain = ", f"self.bias = zeros(3){NEXT}self.gain = ", "没有偏置"),
        ("self.gain = ", f"self.probe = Linear(3, 1, bias=False){NEXT}self.gain = ", None),
        (f"{ANGLES}{NEXT}{HALVES}", f"{HALVES}{NEXT}{ANGLES}", None),
        (HALVES, "left, right = x.split(x.shape[-1] // 2, -1)", None),
        (ROTATE, "first = cos * left - sin * right", None),
        (ROTATE, f"first = left * cos + right * sin{NEXT}# 【算法层】 符号与论文相反", None),
        ("1 / math.sqrt(head_dim)", "head_dim**-0.5", None),
        (".triu(1)", ".triu(diagonal=1)", None),
        ("wide.square().mean(dim=-1, keepdim=True)", "(wide * wide).mean(2, True)", None),
    ],
)
def test_edits_beside_a_note(was, now, said):
    old = source_text("gqa.py", "below")
    assert old.count(was) == 1
    notes = stale_notes(old, old.replace(was, now))
    assert any(said in note for note in notes) if said else notes == []


def test_branches_may_trade_places():
    head = "def f(x):\n    # 【结构层】 先选分支，再求和\n"
    old = head + "    if x:\n        y = g(x)\n    else:\n        y = h(x)\n    return y.sum()\n"
    new = (
        head + "    if not x:\n        y = h(x)\n    else:\n        y = g(x)\n    return y.sum()\n"
    )
    assert stale_notes(old, new) == []


def test_a_step_that_moved_with_its_note():
    drop, rest = "    p = drop(p)\n    # 【工程层】 丢弃放在归一化之后\n", "    p = p.softmax(-1)\n"
    old, new = (f"def f(p):\n{body}    return p\n" for body in (rest + drop, drop + rest))
    assert stale_notes(old, new) == ["丢弃放在归一化之后"]


def test_an_absence_under_a_condition_says_nothing():
    old = "def f(x):\n    # 【结构层】 没有掩码时全部可见\n    return g(x)\n"
    new = old.replace("    return", "    mask = build(x)\n    return")
    assert stale_notes(old, new) == []
    assert stale_notes(*(text.replace("时", "，") for text in (old, new)))


SHARED = "        total = total + self.shared(flat)\n"
JOIN = "torch.cat([cls, patches], dim=1)"
TOPK = "probs.topk(self.config.top_k, dim=-1)"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({SHARED: "", "        self.shared = Expert(config)\n": ""}, ["稀疏前馈层"]),
        ({SHARED: "", "return total.view": "return (total + self.shared(flat)).view"}, []),
        ({SHARED: "        total += self.shared(flat)\n"}, []),
        ({"self.shared = ": "self.common = ", "self.shared(": "self.common("}, []),
        ({"tokens + self.position": "torch.add(self.position, tokens)"}, []),
        ({"self.gamma * branch": "branch"}, []),
        ({JOIN: "torch.concat((cls, patches), 1)"}, []),
        ({JOIN: "torch.cat(tensors=[cls, patches], dim=-2)"}, []),
        ({TOPK: "probs.topk(self.config.top_k, dim=-1, largest=True)"}, []),
        ({TOPK: "probs.topk(self.config.top_k, dim=-1, sorted=False)"}, []),
        ({TOPK: "(t[:, : self.config.top_k] for t in probs.sort(-1, descending=True))"}, []),
        ({"image_size: int = 32": "image_size: int = 36"}, []),
        ({"image_size: int = 32": "image_size: int = 40"}, ["默认每边切"]),
        ({"drop_path: float = 0.1": "drop_path: float = 0.3", "九成": "七成"}, []),
        ({"n_heads: int = 4": "n_heads: int = 6", "48//4=12": "48//6=8"}, []),
    ],
)
def test_parts_pieces_and_worked_out_values(edits, expected):
    new = old = source_text("vit.py", "below")
    for was, now in edits.items():
        assert new.count(was) == 1
        new = new.replace(was, now)
    assert [note[:5] for note in stale_notes(old, new)] == expected


STEPS = """\
class Net:
    def __init__(self):
        self.drop = Dropout()
        # 【工程层】 只用在注意力权重上
        self.norm = Norm()
        # 【结构层】 在旋转之前先过它
        self.register_buffer("bias", zeros(4))

    def forward(self, x, keep):
        future = ones(4, 4).triu(1)
        scores = rotate(self.norm(x)).masked_fill(future, -1e9)
        # 【算法层】 每个词元能看到之前的每一个
        probs = self.drop(scores + self.bias)
        # 【算法层】 加上偏置再丢弃
        mask = sample(keep)
        mask = mask / keep
        for part in self.parts:
            probs = probs + part(x * mask)
            # 【工程层】 mask 已除以保留概率，part 逐个累加
        return self.out(probs)
"""
LOOP = STEPS[STEPS.index("        for part") : STEPS.index("        return self.out")]
HELPER = (
    "\n    def gather(self, parts, total, h, mask):\n"
    + LOOP.replace("self.parts", "parts").replace("probs", "total").replace("x *", "h *")
    + "        return total\n"
)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"self.out(probs)": "self.drop(self.out(probs))"}, ["只用在注意"]),
        ({"rotate(self.norm(x))": "self.norm(rotate(x))"}, ["在旋转之前", "每个词元能"]),
        ({"triu(1)\n": "triu(1)\n        future = future | far\n"}, ["每个词元能"]),
        ({"triu(1)\n": "triu(1)\n        future = future.to(x.device)\n"}, []),
        ({"        mask = mask / keep\n": ""}, ["mask "]),
        ({'"bias"': '"shift"', "self.bias": "self.shift"}, []),
        (
            {
                LOOP: "        probs = self.gather(self.parts, probs, x, mask)\n",
                "self.out(probs)\n": f"self.out(probs)\n{HELPER}",
            },
            [],
        ),
    ],
)
def test_steps_that_come_go_or_move(edits, expected):
    new = STEPS
    for was, now in edits.items():
        assert new.count(was) == 1
        new = new.replace(was, now)
    assert [note[:5] for note in stale_notes(STEPS, new, "below")] == expected
