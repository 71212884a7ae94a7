"""When everyday words such as 值, 查询 and 缓存 stand for a term, and when they are just words."""

from __future__ import annotations

import re
from collections.abc import Collection

from annolint.glossary.text import is_latin
from annolint.notes.model import Span
from annolint.notes.writing import is_han

# The patterns see only this many characters on each side, which keeps a long comment linear.
_REACH = 60
_CONJUNCTIONS = ("和", "与", "及", "或")
# Compounds that end in a single character such as 值 are countless, so we list what may precede it.
_LEAD_INS = (
    *_CONJUNCTIONS,
    *("的", "把", "将", "对", "是", "即", "个", "给", "用", "从", "由"),
    *("算", "得到", "生成", "拼接", "缓存", "旋转", "投影", "投影出", "投影为", "投影成"),
    *("乘以", "拆出", "拆成", "分为", "取出", "算出", "归一化", "其中", "作为", "加权", "更新"),
    *("当前", "输入"),
    *(
        "获取",
        "获得",
        "提取",
        "拆分",
        "转置",
        "重塑",
        "扩展",
        "复制",
        "共享",
        "所有",
        "投影到",
        "映射为",
    ),
)
# `查询(q)向量` is one phrase, which a fix would leave with two heads.
_HEAD_NOUNS = ("向量", "矩阵", "张量", "投影层", "序列")
_SEPARATOR = r"[,、/和与]"
_NAMES = rf"[a-z_]+(?:(?:{_SEPARATOR}| )[a-z_]+)*"
_DEFINED_AS = r"(?:\([^()]*\)|\[[^\[\]]*\])?(?:[:=(→]|[-—]+>?|是|即|表示|代表|指)"
# What is said of a vector, and not of something that is being looked up.
_OF_A_VECTOR = (
    r"是(?!否)|[为乘被经做会只]|来自|表示|代表|通过|需要|投影|拆|旋转"
    r"|的(?:形状|维|投影|线性|权重|头|长度|旋转|位置编码|梯度|点积)"
)


def is_verb(folded: str, span: Span) -> bool:
    """Whether a form such as `KV缓存` is a name and a verb: `把 KV 缓存到显存里`."""
    if not is_latin(folded[span.start]):
        return False
    clause = re.split("[,;:。\n]", folded[max(span.start - _REACH, 0) : span.start])[-1]
    after = folded[span.end : span.end + 2]
    if re.match("到(?!底)|[至住了]|[起下]来", after):
        return True
    # `把` and `将` call for a verb, and no other is in sight.
    if clause.endswith(("把", "将")) and re.match("$|[,;。\n以供]", after):
        return True
    return bool(re.search("[把将]", clause) and re.match("[在于入为成好]|进(?!行)|一[份下]", after))


def is_cued(folded: str, span: Span, cues: Collection[str], short_words: Collection[str]) -> bool:
    """Whether a cue shows the word at `span` to be its term; `short_words` are those of all terms."""
    before = folded[max(span.start - _REACH, 0) : span.start].rpartition("\n")[2]
    after = folded[span.end : span.end + _REACH].partition("\n")[0]
    if not any(cue in before or cue in after for cue in cues):
        return False
    short = "|".join(map(re.escape, short_words))
    if _cue_follows(after, cues):
        length = span.end - span.start
        return _starts_word(before, short, length) and (
            length == 1 or _is_noun(before, after, short)
        )
    return _ends_word(after) and (_is_defined(before, cues, short) or _cue_leads(before, cues))


def _cue_follows(after: str, cues: Collection[str]) -> bool:
    """`查询q`, `查询(q)` or `查询: q`."""
    match = re.match(r"([:(]?)([a-z0-9_]+)(?![a-z0-9_]|[-+][a-z0-9])", after)
    if match is None or match[2] not in cues:
        return False
    rest = after[match.end() :]
    return not rest.lstrip(")").startswith(_HEAD_NOUNS) and (not match[1] or _ends_word(rest))


def _starts_word(before: str, short: str, length: int) -> bool:
    if is_latin(before[-1:]):
        # `loss 值` is one phrase, but `键 k 值 v` is a list.
        return re.search(rf"(?:{short})[a-z_]+$", before) is not None
    return length > 1 or not is_han(before[-1:]) or before.endswith(_LEAD_INS)


def _is_noun(before: str, after: str, short: str) -> bool:
    """`查询q与键k`, but not `再查询q的邻居`, where the cue is the object of a verb."""
    if after.startswith((":", "(")) or before.endswith(_LEAD_INS):
        return True
    rest = re.sub("^[a-z0-9_]+", "", after)
    if re.match(rf"[^的]{{0,3}}(?:{short})[a-z(]", rest):
        return True
    is_whole = _ends_word(rest) or re.match(_OF_A_VECTOR, rest) is not None
    return is_whole and not is_han(before[-1:])


def _ends_word(after: str) -> bool:
    if is_latin(after[:1]):
        # `查询 embedding` is one phrase, but a new definition or a shape may follow.
        return re.match(r"[a-z_.]+[:=]|shape", after) is not None
    if after.startswith("-"):
        return not is_han(after[1:2])
    return not is_han(after[:1]) or after.startswith(_CONJUNCTIONS)


def _is_defined(before: str, cues: Collection[str], short: str) -> bool:
    """`query: 查询`, or the same place in both lists of `q, k, v: 查询、键、值`."""
    pattern = rf"(?<![a-z0-9_])({_NAMES}){_DEFINED_AS}((?:(?:{short}){_SEPARATOR})*)$"
    match = re.search(pattern, before)
    if match is None:
        return False
    names = re.findall("[a-z_]+", match[1])
    place = len(re.findall(_SEPARATOR, match[2]))
    return (place == 0 and names[-1] in cues) or (place < len(names) and names[place] in cues)


def _cue_leads(before: str, cues: Collection[str]) -> bool:
    """`query 查询`, but neither `按 k 键` nor `用 query 查询`."""
    match = re.search(r"(?<![a-z0-9_.-])[a-z_]+$", before)
    if match is None or match[0] not in cues:
        return False
    lead = before[: match.start()]
    return not is_han(lead[-1:]) or lead.endswith((*_CONJUNCTIONS, "计算", "得到", "生成"))
