"""Tells claims from intervals, citations, tuples, settings, examples and alternatives."""

from __future__ import annotations

import re
from itertools import pairwise

from annolint.notes.axes import Look
from annolint.notes.chains import Chain, Operand
from annolint.notes.context import WINDOW, Link
from annolint.notes.properties import DTYPE_WORD
from annolint.notes.shapes import ARROW, Form
from annolint.notes.tags import Layer
from annolint.notes.writing import CONDITION, is_han, words

_OTHER_THING = re.compile(
    r"\b(?:instead of|rather than|would|avoids?|either|like|each (?:entry|element|item)"
    r"|(?:list|tuple|sequence)s? of|(?:not|or|else|from|two|for|with|against|than)(?: an?)?[ `]*$)"
    r"|不是|而非|避免|无需|不必|每个元素|每一?项|列表|元组|[或从如不] *$",
    re.ASCII | re.IGNORECASE,
)
_REPEATED_BEFORE = re.compile(r"(?:[\w)\]] *[*×@]|[0-9] ?[x个]|\[) *$")
_GOES_ON = re.compile(
    r" *(?:\([^()]*\) *)?(?:[,(] *)?(?:or\b|if\b|when\b|或)"
    rf"| *(?:时(?![间序刻域频长])|{ARROW}|[@*×/+^] *[\w(\[]|x [0-9]|=(?! *[(\[]))|\]|\.\w|\[|[A-Za-z]"
)
_SETTING = re.compile(
    r"(?:\b|_)(?:kernels?|strides?|pad(?:ding)?s?|dilations?|windows?|ratios?|scales|betas|axes|axis"
    r"|dims?|dimensions?|order|perm|permute|range|interval|version|default|resolution|depths|sizes)$"
    r"|(?:核|步长|步幅|填充|窗口|比例|顺序|轴|范围|区间|默认|分辨率|文献|论文|公式|参考|取值|率|通道数)"
    r"(?:分别|依次)?$",
    re.ASCII | re.IGNORECASE,
)
_NO_TENSOR_SIZE = re.compile(r"(?:image|img|batch|hidden|patch|crop|grid|图[像片]|[在对沿换按])$")
_POINT_BEFORE = re.compile(
    r"(?:\b(?:in|within|between|over|along|at|on|see|refs?|eq|section|point|position|pairs?|tuple|of"
    r"|(?:clamp|clip)\w*(?: \w+)? to)|[∈在于见对沿]|[截裁钳压]\w?[到至])$",
    re.IGNORECASE,
)
_POINT_AFTER = re.compile(
    r" *(?:之[间内]|[内处](?![积部理])|[间中上](?:$|[的,求做取])|的?(?:区间|范围|二?元组)|[这两三个 ]*[轴维](?!度?是)"
    r"|(?:range|interval|pairs?|tuples?|axes|dims|dimensions|kernel)\b)"
)
_RESULT = re.compile(
    r"(?:\b(?:(?:in|out)puts?|out|results?|returns?|gives|get|produces?|now|tensor|build|create"
    r"|(?:reshap|view|flatten|expand|broadcast|permut|transpos|squeez|unsqueez|convert|back)\w*"
    r"(?:(?: \w+){0,3} (?:to|as|into))?)(?: an?| the)?"
    r"|输[入出]|得到|结果|返回|[后成]|张量|特征图?|此时|现在|最终|展平|变换?)$",
    re.ASCII | re.IGNORECASE,
)
_TENSOR_AFTER = re.compile(r" *(?:shaped?\b|tensor\b|的?(?:张量|形状))")
_CLAUSE_END = re.compile(
    r" *(?:$|[|;。:\n()\"]|\.(?: |$)|[-—]+ |, *(?:dtype|\w+ ha|[^\x00-\x7f])"
    rf"|,? *{DTYPE_WORD})|  "
)
_SEQUEL = re.compile(r"\bthen\b|再|然后|最[后终]")
LISTING = words(", and 和 、 & ; |")
# By their initials: LSTM state, projections, colours, corners.
_TUPLES = words("hc qk kv qkv rgb bgr rgba ab abc uv mv")
_KEYS = (Link.SHAPE, Link.SIZE)


def select_claimed(text: str, chains: list[Chain], layer: Layer | None) -> list[Chain]:
    """The chains that state the shape of a tensor at this statement."""
    meant = [chain for chain in chains if _Reading(text, chain).is_claim(layer)]
    loose = [chain for chain in meant if not chain.targets]
    if len(meant) < 2 or not loose:
        return meant
    # Only one shape can be the result's, unless they are listed side by side as a tuple's are.
    gaps = [text[one.end : other.start].strip() for one, other in pairwise(meant)]
    if all(gap in LISTING for gap in gaps):
        return meant
    if len(loose) == len(meant) and _SEQUEL.search(gaps[-1]):
        return meant[-1:]
    kept = next((chain for chain in loose if _is_result(chain, chain is meant[0], layer)), None)
    return [chain for chain in meant if chain.targets or chain is kept]


def _is_result(chain: Chain, is_first: bool, layer: Layer | None) -> bool:
    lead = chain.first.lead
    if lead.prose.lower() in ("output", "returns", "输出", "返回", "返回值"):
        return True
    is_input = lead.prose.lower().startswith(("input", "输入"))
    return is_first and not is_input and (not lead.prose or lead.link in _KEYS or layer is not None)


class _Reading:
    """The evidence for and against one chain."""

    def __init__(self, text: str, chain: Chain) -> None:
        self.chain = chain
        self.lead = chain.first.lead
        self.operands = [operand for step in chain.steps for operand in step]
        self.looks = [look for one in self.operands for look in one.candidate.looks]
        self.dims = chain.last.candidate.shape.dims
        self.before = text[max(0, chain.start - WINDOW) : chain.start]
        self.after = text[chain.end : chain.end + WINDOW].lstrip("`'")
        self.subject = self.lead.targets[-1].name if self.lead.targets else self.lead.prose
        self.opens = not self.before.strip(" -=>→*`")
        self.is_alone = self.opens and not self.after.strip(" .。")
        self.is_chained = len(chain.steps) > 1
        self.is_labelled = bool(self.lead.targets) and self.lead.link is Link.COLON
        self.ends_clause = bool(_CLAUSE_END.match(self.after)) or is_han(self.after.lstrip()[:1])

    def is_claim(self, layer: Layer | None) -> bool:
        if len(self.chain.steps[-1]) > 1 or self.is_hypothetical():
            return False
        if layer not in (None, Layer.DATAFLOW) and not self.suits_any_layer():
            return False
        if not all(map(self.fits_form, self.operands)):
            return False
        if any(map(self.is_keyed, self.operands)):
            return True
        if not self.dims:
            return self.is_chained or self.is_labelled
        if any("0" in one.candidate.shape.dims or _is_tuple(one) for one in self.operands):
            return False
        if _is_batched(self.chain.last):
            return self.is_placed()
        if _SETTING.search(self.subject) or _POINT_AFTER.match(self.after):
            return False
        if self.lead.link is Link.SIZE or self.lead.link is Link.EQUALS:
            return len(self.dims) > 2 and self.looks.count(Look.SIZE) > 1
        if _POINT_BEFORE.search(self.lead.prose) and not self.lead.targets:
            return len(self.dims) > 2 and set(self.looks) == {Look.SIZE}
        if set(self.looks) <= {Look.NUMBER, Look.WILDCARD}:
            return self.is_numeric_shape()
        return self.is_named_shape()

    def is_hypothetical(self) -> bool:
        if _GOES_ON.match(self.after) and self.chain.last.candidate.form is not Form.SUBSCRIPT:
            return True
        if not self.before:
            return False
        clause = re.split(r"[;。|\n]|\. (?<!e\.g\. )", self.before)[-1]
        if CONDITION.search(clause) or _REPEATED_BEFORE.search(clause):
            return True
        if self.chain.targets or self.lead.link is Link.COLON:
            return False
        if self.is_chained and clause.rstrip().endswith(("from", "从")):
            return False
        return _OTHER_THING.search(clause) is not None

    def suits_any_layer(self) -> bool:
        """Formulas and prose are full of pairs, and speak of tensors that are somewhere else."""
        if self.lead.link is Link.SHAPE and self.lead.targets:
            return True
        return self.is_alone and all(map(_is_batched, self.operands))

    def is_keyed(self, operand: Operand) -> bool:
        candidate, lead = operand
        if lead.link is not Link.SIZE:
            return lead.link is Link.SHAPE or candidate.is_size_object
        subject = lead.targets[-1].name if lead.targets else lead.prose
        if _SETTING.search(subject) or _NO_TENSOR_SIZE.search(subject):
            return False
        if _POINT_AFTER.match(self.after) or _lists_axes(candidate.shape.dims):
            return False
        is_extent = candidate.form is Form.CROSSED and set(candidate.looks) == {Look.NUMBER}
        if (candidate.form is Form.LONE and not candidate.is_square) or (is_extent and subject):
            return False
        return bool(lead.targets or not subject or _RESULT.search(subject) or "的" in self.before)

    def fits_form(self, operand: Operand) -> bool:
        """Whether the doubtful ways to write a shape have the extra evidence that they need."""
        candidate, lead = operand
        if candidate.form is Form.BRACKETS:
            return True
        if candidate.form is Form.SUBSCRIPT:
            return self.is_keyed(operand) or self.ends_clause or self.is_chained
        if candidate.form is Form.LONE:
            return self.is_keyed(operand) or self.is_chained or self.is_vector(operand)
        is_introduced = not lead.prose or lead.link is not Link.SPACE or is_han(lead.prose[-1])
        if lead.targets and lead.link is Link.SPACE:
            is_introduced = False
        if operand is self.chain.first and not (is_introduced or self.is_chained):
            return _is_batched(operand) and self.ends_clause and Look.NAME not in candidate.looks
        if operand is self.chain.last and not self.ends_clause:
            return False
        looks = candidate.looks
        if self.is_keyed(operand) or _is_batched(operand):
            return True
        if Look.SIZE not in looks:
            has_rank_3 = any(len(one.candidate.looks) > 2 for one in self.operands)
            return has_rank_3 and set(looks) <= {Look.NUMBER, Look.WILDCARD}
        is_sure = len(looks) > 2 or self.is_chained or (Look.NAME not in looks and not lead.prose)
        return is_sure and Look.FIELD not in looks

    def is_vector(self, operand: Operand) -> bool:
        """`(steps)` as a shape, and not as an aside or as the `(b)` of an enumeration."""
        candidate, lead = operand
        if candidate.looks != (Look.SIZE,):
            return self.is_labelled and candidate.looks in ((), (Look.NAME,)) and self.ends_clause
        if lead.link is Link.COLON or lead.dtype or self.is_alone:
            return True
        if candidate.is_square:
            return self.ends_clause or (self.opens and len(self.dims[0]) > 1)
        return self.opens and not lead.targets and (self.ends_clause or "_" in self.dims[0])

    def is_numeric_shape(self) -> bool:
        if any(_lists_values(one) for one in self.operands) or self.dims == ("-1", "1"):
            return False
        if self.is_chained or _TENSOR_AFTER.match(self.after):
            return True
        if _lists_axes(self.dims) and not self.is_alone:
            return False
        if _RESULT.search(self.lead.prose):
            return True
        if self.is_alone and not self.lead.targets:
            return True
        if len(self.dims) > 2 and _doubles(self.dims) and self.subject.endswith("s"):
            return False
        if self.is_labelled or (self.lead.targets and len(self.dims) > 2):
            return self.ends_clause or self.is_labelled
        is_apart = not self.lead.targets and (self.opens or self.lead.link is Link.COLON)
        return is_apart and self.ends_clause and (self.opens or not _doubles(self.dims))

    def is_named_shape(self) -> bool:
        sizes, fields = self.looks.count(Look.SIZE), self.looks.count(Look.FIELD)
        is_apart = self.is_labelled or self.is_chained or (self.opens and not self.lead.targets)
        if fields:
            return is_apart and sizes > fields
        if not sizes:
            stands = self.is_labelled or self.is_chained or (is_apart and self.ends_clause)
            return stands and (len(self.dims) > 2 or _are_counts(self.dims))
        is_clear = Look.NAME not in self.looks or sizes * 2 >= len(self.looks)
        return is_apart or (is_clear and self.is_placed())

    def is_placed(self) -> bool:
        """Whether it stands where a claim does, and not in passing in the middle of a sentence."""
        if self.ends_clause or self.is_chained or self.after.startswith(","):
            return True
        if not self.lead.prose or self.lead.link is not Link.SPACE:
            return True
        return bool(_RESULT.search(self.lead.prose) or _TENSOR_AFTER.match(self.after))


def _is_batched(operand: Operand) -> bool:
    """Nothing but a shape has a batch axis."""
    dims, looks = operand.candidate.shape.dims, operand.candidate.looks
    if len(dims) < 2 or looks.count(Look.FIELD) * 2 > len(looks):
        return False
    return dims[0] == "B" or any(
        look is Look.SIZE and dim.lower().startswith(("batch", "bs", "批"))
        for dim, look in zip(dims, looks, strict=True)
    )


def _is_tuple(operand: Operand) -> bool:
    """`(h_n, c_n)`, `Q, K, V`, `[t1, t2, t3]`, `(Vaswani, 2017)`."""
    dims = operand.candidate.shape.dims
    initials = "".join(dim.split("_")[0] for dim in dims)
    if {"TL", "BR"} <= set(dims):
        return True
    if initials.lower() in _TUPLES and len(initials) == len(dims) and initials not in ("HC", "KV"):
        return True
    if len(dims) == 2 and re.fullmatch(r"(?:19|20[0-3])\d+", dims[1]) and dims[0][1:2].islower():
        return dims[0][0].isupper()
    stems = [
        re.sub(r"_?[0-9]+$", "", dim) for dim in dims if dim[-1].isdigit() and dim[0].isalpha()
    ]
    is_series = len(set(stems)) == 1 and (len(stems) == len(dims) > 2 or "..." in dims[2:])
    return (
        is_series
        or (len(stems) > 2 and "..." in dims[2:])
        or (dims[:2] == ("1", "2") and "..." in dims)
    )


def _lists_axes(dims: tuple[str, ...]) -> bool:
    return set(dims) <= set("01234") and len(set(dims)) == len(dims) > 1


def _lists_values(operand: Operand) -> bool:
    dims = operand.candidate.shape.dims
    if dims[:3] == ("1", "2", "3") or len(dims) > 5:
        return True
    if operand.candidate.form is Form.BRACKETS or not all(map(str.isdigit, dims)):
        return False
    counts_up = all(int(b) - int(a) == 1 for a, b in pairwise(dims))
    return counts_up or any(dim.startswith("0") for dim in dims)


def _doubles(dims: tuple[str, ...]) -> bool:
    return all(map(str.isdigit, dims)) and all(int(b) == 2 * int(a) for a, b in pairwise(dims))


def _are_counts(dims: tuple[str, ...]) -> bool:
    """Whether unfamiliar names are still written as axes are: plurals, short symbols, numbers."""
    if any(dim.isdigit() or dim == "..." for dim in dims) or len(dims) == 1:
        return True
    return all(dim.endswith("s") or (len(dim) <= 2 and dim.isascii()) for dim in dims)
