import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.glossary import load_glossary
from annolint.glossary.lookup import apply_fixes

GLOSSARY = load_glossary()


def fixed(text):
    return apply_fixes(text, GLOSSARY.find_wrong(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("query: 查询", "query: 查询向量"),
        ("Query：查询。", "Query：查询向量。"),
        ("key: 键, value: 值", "key: 键向量, value: 值向量"),
        ("q: 查询 k: 键 v: 值", "q: 查询向量 k: 键向量 v: 值向量"),
        ("q, k, v: 查询、键、值", "q, k, v: 查询向量、键向量、值向量"),
        ("q, k, v: 查询向量、键、值", "q, k, v: 查询向量、键向量、值向量"),
        ("query (Tensor): 查询 (B, S, D)", "query (Tensor): 查询向量 (B, S, D)"),
        ("其中 K 表示键，V 表示值", "其中 K 表示键向量，V 表示值向量"),
        ("query - 查询", "query - 查询向量"),
        ("Query（查询）", "Query（查询向量）"),
        ("query 查询", "query 查询向量"),
        ("查询q", "查询向量q"),
        ("当前查询 q 乘以键 k", "当前查询向量 q 乘以键向量 k"),
        ("计算查询q与键k的点积", "计算查询向量q与键向量k的点积"),
        ("查询 Q 键 K 值 V", "查询向量 Q 键向量 K 值向量 V"),
        ("查询（Q）、键（K）和值（V）", "查询向量（Q）、键向量（K）和值向量（V）"),
        ("ｑｕｅｒｙ：　查询", "ｑｕｅｒｙ：　查询向量"),
        ("查询q的形状", "查询向量q的形状"),
        ("让查询q与键k相乘", "让查询向量q与键向量k相乘"),
        ("把 KV 缓存清空", "把键值缓存清空"),
        ("把k写入KV缓存", "把k写入键值缓存"),
        ("KV缓存在解码时增长", "键值缓存在解码时增长"),
        ("KV缓存见docs/cache.md", "键值缓存见docs/cache.md"),
        ("激活/KV缓存/权重", "激活/键值缓存/权重"),
        ("k' 写入KV缓存，v' 也是", "k' 写入键值缓存，v' 也是"),
        ("KV缓存", "键值缓存"),
        ("更新 KV 缓存", "更新键值缓存"),
        ("更新 kv\t缓存", "更新键值缓存"),
        ("ＫＶ　缓存的长度", "键值缓存的长度"),
        ("MLA KV 缓存", "MLA 键值缓存"),
        ("1.KV缓存", "1.键值缓存"),
        ("past   KV   缓存", "past   键值缓存"),
        ("KV缓存 KV缓存", "键值缓存键值缓存"),
        ("标准变压器block", "标准 Transformer block"),
        ("变压器模型，变压器。", "Transformer 模型，Transformer。"),
        ("自我关注机制", "自注意力机制"),
        ("预测下一个令牌", "预测下一个词元"),
        ("第一行\n旋转位置嵌入", "第一行\n旋转位置编码"),
    ],
)
def test_fix(text, expected):
    assert fixed(text) == expected
    assert GLOSSARY.find_wrong(expected) == ()


@pytest.mark.parametrize(
    "text",
    [
        *("关键", "数值", "阈值", "均值", "查询表", "计算查询与键的点积", "键值对"),
        *("k 值", "top-k 值", "Q值", "V 值", "查询 Q 值", "查询Q表", "value值", "loss 值 v"),
        *("阈值 v", "最大值v", "绝对值 v", "默认值 value", "x 的值 v", "用值 value 填充"),
        *("关键k", "主键 key", "按 k 键", "快捷键 k", "分组查询 q", "键 k-means"),
        *("key: 键名", "value: 值域", "query: 查询表", "query: 查询 embedding", "key: 键-值对"),
        *("value: 阈值", "monkey: 键", "top_k: 键", "值 v2", "查询 q_proj", "k: 值"),
        *("输入的文本查询 query", "归一化值 v", "获取值 value", "遍历所有键 keys"),
        *("以 key 为键", "字典的 key: 键", "key (str): 键", "根据 query 查询", "SQL 查询 query"),
        *("query: 查询向量", "query: 查询 向量", "查询（Query）向量", "查询 Q 矩阵"),
        *("计算query向量", "KV cache 的长度", "键值缓存", "QKV缓存", "past_kv缓存"),
        *("self.kv缓存", "KV缓存_size", "`KV缓存` 是错的", "把 kv 缓存起来", "KV\n缓存"),
        *("见 https://example.org/wiki/变压器", "预测电力变压器的油温", "检查每个令牌是否过期"),
        *("把 KV 缓存到显存里", "将本层的KV缓存在显存里", "把KV缓存，下一步再用", "KV 缓存至 CPU"),
        *("再查询q的邻居", "查询 q 是否在表里", "查询q的邻居", "在表中查询q"),
        *(
            "data/KV缓存/a.txt",
            "见 KV缓存.md",
            "~/笔记/KV缓存",
            'print("KV缓存")',
            "log(f'KV缓存{n}')",
        ),
        *('"KV缓存" 是旧称', "“KV 缓存”是旧称", "「变压器」是误译"),
        *("关键矢量", "干预培训", "query:\n查询", "滑窗", "专家混合", "多层感知器"),
    ],
)
def test_ordinary_prose_passes(text):
    assert GLOSSARY.find_wrong(text) == ()


def test_span_indexes_the_text_as_typed():
    text = "𝑥 İ  更新 Ｋv  缓存。"
    (wrong,) = GLOSSARY.find_wrong(text)
    assert text[slice(*wrong.span)] == "Ｋv  缓存"
    assert wrong.term.en == "KV cache"


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("均方根正则化", "均方根归一化"),
        ("键值缓存（即 KV 缓存）", "键值缓存"),
        ("变压器（Transformer）", "Transformer"),
    ],
)
def test_reported_without_a_fix(text, suggestion):
    (wrong,) = GLOSSARY.find_wrong(text)
    assert (wrong.suggestion, wrong.replacement) == (suggestion, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("多头潜在注意力（MLA）用 RoPE", ["多头潜在注意力", "MLA", "RoPE"]),
        ("Multi head attention 的KV cache", ["Multi head attention", "KV cache"]),
        ("共享专家与专家", ["共享专家", "专家"]),
        ("键值 缓存", ["键值 缓存"]),
        ("rope，apply_RoPE，MLA.forward，`token`，self.softmax，transformers", []),
        ("向量化，关键向量，结束搜索，通过拟合，drop out", []),
    ],
)
def test_mentions(text, expected):
    assert [text[slice(*mention.span)] for mention in GLOSSARY.find_mentions(text)] == expected


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("rope", "旋转位置编码"),
        ("KV 缓存", "键值缓存"),
        ("kv_cache", "键值缓存"),
        ("注意力", "注意力"),
        ("sliding", "滑动窗口"),
        ("链式法则", "反向传播"),
    ],
)
def test_search_puts_the_best_match_first(query, first):
    assert GLOSSARY.search(query)[0].zh == first


PIECES = [
    *("查询", "键", "值", "向量", "q", "k", "v", "KV", "ＫＶ", "缓存", "变压器", "令牌", "每个"),
    *("序列", "嵌入", "query", "和", "计算", " ", "　", ":", "、", "（", "）", "`", "\n", ".", "İ"),
]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_fixes_settle_and_spans_are_ordered(text):
    once = fixed(text)
    assert fixed(once) == once
    assert once.count("\n") == text.count("\n")
    for spans in (
        [wrong.fix_span for wrong in GLOSSARY.find_wrong(text)],
        [mention.span for mention in GLOSSARY.find_mentions(text)],
    ):
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        assert edges == sorted(edges)
