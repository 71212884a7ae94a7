import textwrap

import pytest

from annolint.engine import analyze
from annolint.settings import Settings
from annolint.source.reader import read_document

CONFIG = """
@dataclass
class ToyConfig:
    dim: int = 512
    n_heads: int = 32
    n_groups: int = 8
    norm_eps: float = 1e-6
    dropout: float = field(default=0.15)
    tied: bool = False
    window: int | None = None

    @property
    def head_dim(self):
        return self.dim // self.n_heads


PRESETS = {"tiny": ToyConfig(n_heads=4, n_groups=2), "7b": dict(dim=4096)}
"""
MODEL = """
from .config import ToyConfig
from .parts import Mixer

BASE = 10000


class Block(nn.Module):
    def __init__(self, config: ToyConfig, eps=1e-5, top_k=2):
        self.config, self.eps = config, eps
        self.n_heads = config.n_heads
        self.act = nn.GELU()
        self.mixer = Mixer()
        self.chosen = ACT2FN[config.name]

    def forward(self, x):
        {code}
        # {note}
        return x
"""


@pytest.fixture
def stale(write):
    write("toy/config.py", CONFIG)

    def stale(source):
        findings = analyze(
            read_document(textwrap.dedent(source).encode(), "toy/model.py"), Settings()
        ).findings
        return [finding.message.en for finding in findings if finding.code == "AL502"]

    return stale


def model(code, note):
    return MODEL.format(code=code, note=note if note[0] == "【" else f"【算法层】 {note}")


@pytest.mark.parametrize(
    ("code", "edited", "note"),
    [
        ("f = nn.Linear(4, 4, bias=False)", "f = nn.Linear(4, 4, bias=True)", "bias=False"),
        ("nn.init.normal_(x, 0, 0.02)", "nn.init.normal_(x, 0, 0.01)", "正态初始化，标准差 0.02"),
        ("x.normal_(0, 0.02)", "x.normal_(0, 0.01)", "正态初始化，std=0.02"),
        ("y = F.dropout(x, 0.1)", "y = F.dropout(x, 0.2)", "训练时丢弃，p=0.1"),
        ("y = np.clip(x, 0, 1)", "y = np.clip(x, 0, 3)", "截断，max=1"),
        ("y = x.clamp(-7, 7)", "y = x.clamp(-5, 5)", "截断，max=7"),
        ("f = nn.MaxPool2d(3)", "f = nn.MaxPool2d(2)", "【结构层】 池化，kernel_size=3"),
        ("f = nn.Linear(4, 4, False)", "f = nn.Linear(4, 4)", "【结构层】 不带偏置（bias=False）"),
        (
            "f = nn.Linear(4, 4, bias=False)",
            "f = nn.Linear(4, 4)",
            "【工程层】 bias=False 以节省参数",
        ),
        ("f = nn.LayerNorm(4, eps=1e-6)", "f = nn.LayerNorm(4)", "LayerNorm 的 eps=1e-6"),
        ("f = Norm(4, eps=1e-6)", "f = Norm(4, eps=1e-5)", "【工程层】 eps=1e-6 防止除零"),
        ("f = Norm(4, eps=0.000001)", "f = Norm(4, eps=1.4e-6)", "【工程层】 `eps = 1e-6`"),
        ("f = Norm(eps=self.config.norm_eps)", "f = Norm(eps=self.eps)", "eps=1e-6"),
        ("p = x.softmax(dim=-1)", "p = x.softmax(dim=1)", "沿 dim=-1 归一化"),
        ("p = F.softmax(x, -1)", "p = F.softmax(x, -2)", "p=softmax(x, dim=-1)"),
        ("p = x.mean(-1, keepdim=True)", "p = x.mean(-1)", "keepdim=True 保留最后一维"),
        ("f = nn.Dropout(0.1)", "f = nn.Dropout(0.15)", "丢弃概率 p=0.1"),
        *(
            ("f = nn.Linear(4, 4, bias=False)", "f = nn.Linear(4, 4)", note)
            for note in (
                "bias=false",
                "bias: False",
                "bias 为 False",
                "输出投影，无偏置",
                "不带 bias 的线性层",
            )
        ),
        *(
            ("f = Norm(4, eps=1e-6)", "f = Norm(4, eps=1e-5)", note)
            for note in ("ε=1e-6 防止除零", "eps 取 1e-6", "eps=1e-6 prevents division by zero")
        ),
        ("f = nn.Dropout(0.1)", "f = nn.Dropout(0.2)", "Dropout(0.1) 抑制过拟合"),
        ("f = nn.Dropout(p=0.1)", "f = nn.Dropout(p=0.2)", "dropout=0.1"),
        ("p = x.softmax(1)", "p = x.softmax(-1)", "p=softmax(x, dim=1)"),
        ("m = x.triu(1)", "m = x.triu()", "diagonal=1，不含对角线"),
        ('y = up(x, mode="nearest")', 'y = up(x, mode="bilinear")', 'mode="nearest"'),
        ("limit = 7.0", "limit = 10.0", "截断阈值 limit=7"),
        ("s = self.n_heads**-0.5", "s = self.n_heads**-1", "s=1/√n_heads"),
        ("k = 2", "k = 4", "取前 k=2 个"),
        ("scale = 64**-0.5", "scale = 64**-1", "scale=1/√64=0.125"),
        ("scale = 128**-0.5", "scale = 64**-0.5", "scale≈0.0884"),
        (
            "y = x * torch.rsqrt(x + 1e-6)",
            "y = x * torch.rsqrt(x + 1e-5)",
            "y=x/√(x+eps)，eps=1e-6",
        ),
        ("y = F.relu(x)", "y = F.gelu(x)", "y=ReLU(x)"),
        ("y = F.relu(x)", "y = F.leaky_relu(x)", "y=ReLU(x)"),
        ("y = x.sigmoid()", "y = x.softmax(-1)", "用 sigmoid 打分，而不是 softmax"),
        ("y = F.silu(x) * x", "y = F.gelu(x) * x", "【结构层】 SwiGLU 门控"),
        ("y = F.silu(x)", "y = torch.sigmoid(x)", "先经过 SiLU 激活"),
        ("y = self.act(x)", "y = F.relu(x)", "y=GELU(x)"),
        ("y = F.relu(x)", "y = self.act(x)", "升维 → ReLU → 降维"),
        ("y = F.relu(x)", "y = x.tanh()", "apply ReLU, then project"),
        ("y = F.relu(x).sigmoid()", "y = F.gelu(x).sigmoid()", "y=sigmoid(ReLU(x))"),
        ("f = nn.RMSNorm(4)", "f = nn.LayerNorm(4)", "【结构层】 使用 RMSNorm 归一化"),
    ],
)
def test_an_edit_to_the_statement_is_caught(stale, code, edited, note):
    assert stale(model(code, note)) == []
    assert len(stale(model(edited, note))) == 1


@pytest.mark.parametrize(
    ("note", "old", "new"),
    [
        ("每组 n_heads//n_groups=32//8=4 个头", "n_groups: int = 8", "n_groups: int = 16"),
        ("n_heads//n_groups=4", "n_groups: int = 8", "n_groups: int = 16"),
        ("n_heads//n_groups=32//8=4", "32\n    n_groups: int = 8", "64\n    n_groups: int = 16"),
        ("n_heads//n_groups=32//8=4 是每组的头数", "n_groups: int = 8", "n_groups: int = 16"),
        ("默认 n_heads=32", "32", "16"),
        ("config.n_heads=32，每个头各看一段", "32", "16"),
        ("n_heads=32，n_groups=8 → 每组 4 个", "32", "16"),
        ("dim=512，n_heads=32 → 每个头 16 维", "512", "1024"),
        ("head_dim=16", "512", "1024"),
        ("head_dim=dim//n_heads=512//32=16", "512", "1024"),
        ("1/√head_dim=0.25", "512", "1024"),
        ("s=1/√d，d对应head_dim → s=0.25", "512", "1024"),
        ("默认对应 1B：dim=512", "512", "256"),
        ("dropout=0.15", "0.15", "0.1"),
        ("norm_eps=1e-6 可以防止除零", "1e-6", "1e-5"),
        ("默认 tied=False", "False", "True"),
        ("Toy 的 norm_eps=1e-6", "1e-6", "1e-5"),
        ("tiny：n_heads//n_groups=4//2=2", "n_groups=2", "n_groups=1"),
        ("tiny 预设下 dim=512", "512", "256"),
        ("7B 的 head_dim=128", "4096", "2048"),
        ("n_heads=4（tiny）", "n_heads=4", "n_heads=8"),
        ("tiny 的 n_heads=4，默认 n_groups=8", "n_groups: int = 8", "n_groups: int = 16"),
    ],
)
def test_an_edit_to_the_config_is_caught(stale, write, note, old, new):
    assert stale(model("y = x", note)) == []
    write("toy/config.py", CONFIG.replace(old, new))
    assert len(stale(model("y = x", note))) == 1


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ("y = x", "例如 n_heads=8，每个头 64 维"),
        ("y = x", "若 n_groups=1，所有头共用一份"),
        ("y = x", "n_groups=1 时退化为多查询注意力"),
        ("y = x", "当 n_heads=8、n_groups=2 时，每组 4 个头"),
        ("y = x", "n_heads=8，n_groups=2 时每组 4 个头"),
        ("y = x", "n_groups=1 就是多查询注意力"),
        ("y = x", "以 dim=64 为例"),
        ("y = x", "设 dim=64，n_heads=4，则每个头 16 维"),
        ("y = x", "取 dim=4，手算一遍"),
        ("y = x", "LLaMA 用 norm_eps=1e-5"),
        ("y = x", "LLaMA-2 70B 的 n_heads=64"),
        ("y = x", "原论文里 dim=1024，n_heads=16"),
        ("y = x", "13b：dim=5120"),
        ("y = x", "tied=True 让输出头与嵌入共用权重"),
        ("y = x", "window=128 限制注意力范围"),
        ("y = x", "dropout=0 关闭随机丢弃"),
        ("y = x", "推理时 dropout=0"),
        ("y = x", "top_k=1 is Switch routing"),
        ("y = x", "with e.g. n_heads=8, each head is wider"),
        ("y = x", "d=64 → 0.125"),
        ("y = x", "tiny 只用于测试。完整的模型更宽，n_heads=32"),
        ("width = (8 * self.config.dim // 3 + 255) // 256 * 256", "width=8×dim/3"),
        ("y = x", "BASE=10K，BASE=1e4"),
        ("y = x", "n_heads=n_groups=1 是最简单的情形"),
        ("y = x", "取 dim=768，n_heads=12，则 h=64"),
        ("y = x", "dim=768, n_heads=12 → head_dim=64"),
        ("y = x", "eps=1e-12 在 fp16 下会下溢"),
        ("y = x", "再小到 eps=1e-12，就下溢了"),
        ("y = x", "n_groups=1 下分组不生效"),
        ("y = x", "dim=64、n_heads=4 也是常见配置"),
        ("y = x", "ViT-B/32 用 dim=768"),
        ("y = x", "内核只认 n_groups=1、2、8"),
        ("y = x", "n_heads=64 doubles the cost"),
        ("y = f(self.n_heads)", "n_heads 为 8 的倍数"),
        ("if self.n_heads == 1:\n          y = x", "n_heads=1，不必拆分"),
        ("f = Norm(eps=1e-6)", "eps=1e-12 太小"),
        ("f = Norm(eps=1e-6)", "标签平滑的 ε=0.1"),
        ("f = nn.Linear(4, 4)", "bias=False 可省 512 个参数"),
        ("f = nn.Linear(4, 4)", "bias=False 训不起来"),
        ("f = nn.Linear(4, 4)", "后面的卷积无偏置"),
        ("f = nn.ReLU(inplace=False)", "inplace=True saves memory but breaks hooks"),
        ("y = x.softmax(dim=-1)", "在 dim=2 上归一化"),
        ("y = x.flatten(2)", "沿 dim=1 看是各个词元"),
        ("y = x.sum(1)", "结果的 dim=512"),
        ("y = x.sum(axis)", "dim=1"),
        ("y = x.sum(0).mean(1)", "先沿 dim=0 求和"),
        ("y = x.softmax(-1)", "dim=-1，而不是 dim=1"),
        ("y = x.softmax(-1)", "写成 dim=1 会在头之间归一化"),
        ("f = nn.Linear(4, 4, **options)", "bias=False"),
        ("f = nn.Linear(4, 4, bias=False)", "若 bias=True，会多 4 个参数"),
        ("f = nn.Linear(4, 4, bias=False)", "PyTorch 默认 bias=True，这里关掉"),
        ("f = nn.Linear(4, 4, bias=False)", "默认的 bias=True 在这里是多余的"),
        ("y = F.gelu(x)", "用 GELU 而不是 ReLU"),
        ("y = F.gelu(x)", "比 ReLU(x) 更平滑"),
        ("y = F.gelu(x)", "ReLU 在负半轴梯度为 0"),
        ("y = F.gelu(x)", "ReLU(x) 会让神经元死掉"),
        ("y = F.gelu(x)", "是 ReLU 的平滑版本"),
        ("y = F.gelu(x)", "原始 Transformer 用 ReLU"),
        ("y = F.gelu(x)", "GELU(x)≈x·sigmoid(1.702x)"),
        ("y = F.gelu(x)", "smoother than ReLU(x)"),
        ("y = F.silu(x)", "y=x·sigmoid(x)"),
        ("y = x * torch.sigmoid(x)", "y=SiLU(x)"),
        ("y = x.clamp(min=0)", "y=ReLU(x)"),
        ("y = x.tanh()", "在 softmax 之前先截断"),
        ("y = F.log_softmax(x, -1)", "y=log(softmax(x))"),
        ("y = self.chosen(x).sigmoid()", "y=ReLU(x)"),
        ("y = self.mixer(x).sigmoid()", "y=ReLU(x)"),
        ("h = x.relu()\n        y = h.sigmoid()", "y=g(ReLU(x))"),
        ("y = F.gelu(x)", "【工程层】 用 ReLU，快一些"),
    ],
)
def test_what_the_code_does_not_contradict_passes(stale, code, note):
    assert stale(model(code, note)) == []


NORM = """
class Norm(nn.Module):
    # 【结构层】 均方根归一化，{note}
    def __init__(self, dim, eps=1e-5):
        self.eps = eps
{rest}
"""


def test_a_parameter_has_its_default_or_what_the_file_passes(stale):
    assert stale(NORM.format(note="eps=1e-6", rest="")) == [
        "the note says `eps=1e-6`, but the defaults give `eps=1e-05`"
    ]
    assert stale(NORM.format(note="eps=1e-6", rest="norm = Norm(4, 1e-6)")) == []
    assert len(stale(NORM.format(note="默认 eps=1e-6", rest="norm = Norm(4, 1e-6)"))) == 1


def test_a_parameter_without_a_default_has_what_the_file_passes(stale, write):
    source = """
    from .config import ToyConfig

    def group_size(heads, groups):
        return heads // groups
        # 【算法层】 heads//groups=32//8=4

    def build(config: ToyConfig):
        return group_size(config.n_heads, groups=config.n_groups)
    """
    assert stale(source) == []
    write("toy/config.py", CONFIG.replace("= 8", "= 16"))
    assert len(stale(source)) == 1


def test_a_value_that_is_set_twice_is_unknown(stale):
    assert stale(NORM.format(note="eps=1e-6", rest="        self.eps /= 10")) == []


def test_names_that_define_each_other_are_unknown(stale):
    assert stale("aa = bb + 1\nbb = aa + 1\n# 【算法层】 bb=3\n") == []


def test_a_long_chain_is_unknown(stale):
    assert stale("eps = " + "1+" * 1900 + "1\n# 【工程层】 eps=1e-5 防止除零\n") == []


def test_values_come_from_the_nearest_ancestors(stale):
    chain = "".join(f"class C{n + 1}(C{n}):\n    y = 0\n" for n in range(1500))
    note = "    y = 0\n    # 【工程层】 self.eps=2\n"
    source = "class C0:\n    eps = 1\n" + chain.replace("    y = 0\n", note)
    assert len(stale(source)) == 19


def test_a_class_note_is_checked_against_its_methods(stale):
    source = """
    class MLP(nn.Module):
        # 【结构层】 两层线性变换，中间用 ReLU 激活
        def forward(self, x):
            return self.down(F.{}(self.up(x)))
    """
    assert stale(source.format("relu")) == []
    assert stale(source.format("gelu")) == ["the note says `ReLU`, but the code has `gelu`"]


def test_a_broken_config_file_is_left_to_its_own_check(stale, write):
    write("toy/config.py", "class (")
    assert stale(model("y = x", "n_heads=7")) == []


def test_the_cache_notices_an_edit_to_the_config(write, cli):
    write("toy/config.py", CONFIG)
    write(
        "toy/model.py", model("y = x", "n_heads=32").replace(".config import", "toy.config import")
    )
    arguments = ("check", "toy/model.py", "--select", "AL502", "--format", "json")
    assert cli(*arguments).codes == []
    write("toy/config.py", CONFIG.replace("32", "16"))
    assert cli(*arguments).codes == ["AL502"]


@pytest.mark.parametrize(
    ("code", "note", "is_stale"),
    [
        ("init.normal_(x, std=0.02)", "标准差 0.01", True),
        ("init.normal_(x, std=0.02)", "用标准差为 0.01 的正态分布初始化", True),
        ("init.normal_(x, std=0.02)", "正态分布初始化，标准差=0.01", True),
        ("f = nn.Conv1d(4, 4, 3, 2)", "下采样，步长为 1", True),
        ("f = nn.Dropout(0.1)", "丢弃概率 0.2", True),
        ("f = AdamW(x, lr=3e-4)", "学习率取 1e-3", True),
        ("init.normal_(x, std=0.02)", "标准差 0.02", False),
        ("init.normal_(x, std=0.02)", "输出的标准差为 0.5", False),
        ("init.normal_(x, std=0.02)", "论文里，标准差 0.01", False),
        ("init.normal_(x, std=0.02)", "标准差 0.1 时不收敛", False),
        ("init.normal_(x, std=0.02)", "标准差 0.1，容易发散", False),
        ("init.normal_(x, std=0.02 / 24**0.5)", "标准差 0.02，再按层数缩小", False),
        ("f = Normalize(mean=0.5, std=0.5)", "归一化，标准差为 1", False),
        ("f = nn.Conv1d(4, 4, 3, 2)", "总步长为 16", False),
        ("f = nn.Conv1d(4, 4, 3, 2)", "卷积核 3×1", False),
    ],
)
def test_a_keyword_named_in_chinese(stale, code, note, is_stale):
    assert bool(stale(model(code, note))) == is_stale
