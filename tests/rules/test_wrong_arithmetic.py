import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.engine import analyze
from annolint.settings import Settings
from annolint.source.reader import read_document


def findings(note):
    source = f"x = f()\n# 【算法层】 {note}\n".encode()
    return [
        found
        for found in analyze(read_document(source, "m.py"), Settings()).findings
        if found.code == "AL501"
    ]


@pytest.mark.parametrize(
    ("template", "right", "wrong"),
    [
        ("每组 128//32={} 个", "4", "3"),
        ("每组128//32={}个", "4", "3"),
        ("128 // 32 = {}", "4", "5"),
        ("１２８／／３２＝{}", "4", "3"),
        ("n_heads//n_groups=32//8={}", "4", "8"),
        ("10000^(-2/128)≈{}", "0.86596", "0.99985"),
        ("10000**(-2/64)≈{}", "0.74989", "0.74990"),
        ("10000^(−2/64) ≈ {}。", "0.750", "0.760"),
        ("2/3≈{}", "0.66", "0.68"),
        ("2/3={}", "0.667", "0.677"),
        ("1/√128≈{}", "0.0884", "0.0078"),
        ("1/sqrt(64)={}", "0.125", "0.25"),
        ("1/√128≈1/11.31≈{}", "0.0884", "0.0894"),
        ("64²={}", "4096", "128"),
        ("2⁻³={}", "0.125", "0.25"),
        ("3×7168×2048={} 个参数", "44,040,192", "44,040,129"),
        ("3×7168×2048≈{}", "44M", "54M"),
        ("3×7168×2048≈{} 万", "4404", "4504"),
        ("3×7168×2048≈{}", "4.4×10^7", "4.4×10^8"),
        ("3×7168×2048≈{}", "4.4e7", "4.6e7"),
        ("3×7168×2048≈{}", "44,000,000", "46,000,000"),
        ("576×61×2≈{} KB", "68.6", "86.6"),
        ("4096×32={}", "128K", "64K"),
        ("4×4={} 字节", "16", "26"),
        ("4096×4096×4B={}MB", "64", "128"),
        ("4096×4096×4 字节={}MB", "64", "128"),
        ("4 字节×4096×4096≈{} MB", "67", "128"),
        ("第 0-7={} 个头", "8", "9"),
        ("2^10≈{}", "1000", "2000"),
        ("8/256={}", "3.125%", "31.25%"),
        ("8/256×100={}", "3.125%", "3.5%"),
        ("1-576/40960≈{}", "98.6%", "93.3%"),
        ("(32-3)/2+1={}", "15", "17"),
        ("⌈10/4⌉={}", "3", "2"),
        ("log(1024)={}", "10", "11"),
        ("e^-1≈{}", "0.3679", "0.3779"),
        ("2π≈{}", "6.283", "6.183"),
        ("3x3={}", "9", "6"),
        ("{}=512+64", "576", "567"),
        ("512+64={}+64", "512", "256"),
        ("（每个头 512/8={} 维）", "64", "32"),
        ("so each head has 512/8={} channels, as usual", "64", "32"),
        ("512/8={} (per head)", "64", "32"),
        ("`512/8={}`", "64", "32"),
        ("先算一步，\n# 512/8={}", "64", "32"),
        ("float16 最大 65504，而 256^2={}", "65536", "65636"),
        ("θ_i=10000^(-2i/d)，d=128 → θ_1≈{}", "0.86596", "0.99985"),
        ("θ_i=base^(-2i/d)，θ对应inv_freq，base=10000，d=64 → θ_1≈{}", "0.74989", "0.86596"),
        ("θᵢ=10000^(-2i/d)，d=64 时 θ₁≈{}", "0.74989", "0.86596"),
        ("θ_i=10000^(-2i/d)，d=64、i=1 时 θ≈{}", "0.74989", "0.86596"),
        ("θ_i=10000^(-2i/d)，θ_0={}（d=64）", "1", "0.5"),
        ("θ_i=10000^(-2i/d)，d=64 时 θ_1≈0.74989，d=128 时 θ_1≈{}", "0.86596", "0.99985"),
        ("scale=1/√d，d=64 → scale={}", "0.125", "0.25"),
        ("d=64 → 1/√d={}", "0.125", "0.25"),
        ("a=2，b=a+1，c=a×b → c={}", "6", "7"),
        ("f(x)=1/(1+exp(-x))，f(1)≈{}", "0.7311", "0.6311"),
        ("sigmoid(1)≈{}", "0.7311", "0.6311"),
    ],
)
def test_a_result_is_checked(template, right, wrong):
    assert findings(template.format(right)) == []
    assert len(findings(template.format(wrong))) == 1


@pytest.mark.parametrize(
    "note",
    [
        "0=填充，1=真实词元",
        "1=0 表示关闭",
        "头数×64=512",
        "头数-2+1=7",
        "头数减 2+1=7",
        "n + 2*3=7",
        "2×3=6+1=7",
        "两个 3×3=5×5 的感受野",
        "4×4=1 个块",
        "5^3=6（异或）",
        "4096×16=8KB（按 bit 算）",
        "2×7B=14000MB",
        "10/3=3 余 1",
        "7+3=2 (mod 8)",
        "π/2=90 度",
        "60×60=1 小时",
        "8×4=4 字节",
        "2×3=12 的一半",
        "bfloat16 里 256+1=256",
        "float16 下 1e-4×1e-4=0",
        "浮点数里 0.1+0.2=0.30000000000000004",
        "128//32≠3",
        "128//32!=3，128//32>=3，128//32<=5",
        "常有人误写成 128//32=3",
        "1/0=0",
        "9^9^9^9=1",
        "(" * 4000 + "1" + ")" * 4000 + "=2",
        "1e999×2=3，2×2≈1e999",
        "3×7168×2048≈2^25",
        "i=i+1，i=0",
        "y=2x，y=5",
        "1-3 层的 dim=512",
        "t=0 时 m=0；之后 m=0.9×m+0.1×g，g=1",
        "h=x+1，x=1；若没有输入则 h=0",
    ],
)
def test_what_is_no_sum_is_left_alone(note):
    assert findings(note) == []


def test_the_finding_shows_the_true_value_at_the_sum():
    (found,) = findings("θ_i=10000^(-2i/d)，d=128 → θ_1≈0.99985")
    assert found.message.en == "`θ_1` is 0.86596, not 0.99985"
    assert found.source_line[found.column - 1 : found.end_column - 1] == "θ_1≈0.99985"


PIECES = [
    *"()（），=≈→×^/+-_ .。%{}θidx10ΣWϵᵢK",
    "2.5",
    "1e9",
    "dim",
    "eps",
    "对应",
    "ReLU",
    "f(1)",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_formula_gives_findings_that_lie_in_its_note(note):
    source = f"y = F.gelu(x, dim=-1, eps=1e-6)\n# 【算法层】 {note}\n".encode()
    for found in analyze(read_document(source, "m.py"), Settings()).findings:
        if found.code.startswith("AL5"):
            assert found.line == 2
            assert found.column < found.end_column <= len(found.source_line) + 1
