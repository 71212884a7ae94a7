"""Tells claims from intervals, citations, tuples, settings, examples and alternatives."""

from __future__ import annotations

import re
from itertools import pairwise

from annolint.notes.axes import Look
from annolint.notes.chains import Chain, Operand
from annolint.notes.context import RESULT, SETTING, WINDOW, Link
from annolint.notes.shapes import ARROW, Form
from annolint.notes.tags import Layer
from annolint.notes.writing import is_han

_HYPOTHETICAL = re.compile(
    r"(?i)(?<![a-z_])(?:e\.?g\b|for example|example|if|when|unless|instead of|rather than|not|"
    r"would|avoids?|without|or|else|either|each|every|(?:list|tuple|sequence)s? of)(?![a-z_])"
    r"|例如|比如|如果|假[设如]|若|否则|不是|而非|避免|无需|不必|或|每个元素|每一?项|列表|元组"
)
_CONDITION_AFTER = re.compile(
    rf" *(?:[,(] *)?(?:or\b|if\b|when\b|或)| *(?:时(?!间)|{ARROW}|[@*×/+^] *[\w(\[]|x [0-9]|=|\.\w|\[[0-9:])"
)
_RANGE_BEFORE = re.compile(
    r"(?i)(?:(?<![a-z])(?:in|within|between|ranges?|interval|over|at|see|refs?|eq|section|point|"
    r"position|coordinates?|pairs?|tuple|of|values?|index|indices|format|layout)|[∈在于见到至])$"
)
_RANGE_AFTER = re.compile(
    r" *(?:之[间内]|[内间中上处]|的?(?:区间|范围|坐标|位置|顺序|格式|二?元组)|[这两三个 ]*[轴维]|对(?!应)"
    r"|(?:range|interval|pairs?|tuples?|coord\w*|axes|dims|dimensions|order|kernel|conv\w*)\b|卷积|池化)"
)
_TENSOR_AFTER = re.compile(r" *(?:shaped?\b|tensor\b|的?(?:张量|形状))")
_BARE_END = re.compile(r" *(?:$|[|;。\n()]|\.(?: |$)|[-—]+ |, *(?:dtype|[^\x00-\x7f]))")
_SEQUEL = re.compile(r"\bthen\b|再|然后|最[后终]")


def select_claimed(text: str, chains: list[Chain], layer: Layer | None) -> list[Chain]:
    """The chains that state the shape of a tensor at this statement."""
    meant = [chain for chain in chains if _is_claim(text, chain, layer)]
    loose = [chain for chain in meant if not chain.targets]
    if len(meant) < 2 or not loose:
        return meant
    # Only one shape can be the result's, unless they are listed side by side as a tuple's are.
    gaps = [text[one.end : other.start].strip() for one, other in pairwise(meant)]
    if all(gap in (",", "and", "和", "、", "&", ";", "|", "") for gap in gaps):
        return meant
    if len(loose) == len(meant) and _SEQUEL.search(gaps[-1]):
        return meant[-1:]
    kept = [chain for chain in loose if _is_result(text, chain, chain is meant[0], layer)][:1]
    return [chain for chain in meant if chain.targets or (kept and chain is kept[0])]


def _is_result(text: str, chain: Chain, is_first: bool, layer: Layer | None) -> bool:
    lead = chain.first.lead
    if is_first and (not lead.prose or lead.link is Link.KEYWORD or layer is Layer.DATAFLOW):
        return True
    return layer is None and lead.prose.lower() in ("output", "out", "returns", "输出", "返回")


def _is_claim(text: str, chain: Chain, layer: Layer | None) -> bool:
    lead = chain.first.lead
    before = text[max(0, chain.start - WINDOW) : chain.start]
    after = text[chain.end : chain.end + WINDOW].lstrip("`")
    if len(chain.steps[-1]) > 1 or _is_hypothetical(before, after, chain):
        return False
    operands = [operand for step in chain.steps for operand in step]
    is_keyed = any(_is_keyed(operand) for operand in operands)
    opens = not before.strip(" -=>→*`")
    is_alone = opens and not after.strip(" .。")
    if layer not in (None, Layer.DATAFLOW):
        if not (is_alone or (lead.link is Link.KEYWORD and lead.targets)):
            return False
        if not is_keyed and not all(Look.SIZE in operand.candidate.looks for operand in operands):
            return False
    if not all(_fits_form(operand, chain, after, opens) for operand in operands):
        return False
    looks = [look for operand in operands for look in operand.candidate.looks]
    dims = [dim for operand in operands for dim in operand.candidate.shape.dims]
    if is_keyed:
        lists_axes = set(dims) <= {"-1", "0", "1", "2", "3"} and len(set(dims)) == len(dims) > 1
        return not lists_axes or "shape" in text.lower() or "形状" in text or "Size" in text
    if "0" in dims or not dims:
        return False
    subject = lead.targets[-1].name if lead.targets else lead.prose
    sizes, fields = looks.count(Look.SIZE), looks.count(Look.FIELD)
    is_plain_shape = sizes >= 2 and sizes * 2 > len(looks) and not fields
    if _is_batched(chain.last):
        return True
    if SETTING.search(subject) or _RANGE_AFTER.match(after):
        return False
    if _RANGE_BEFORE.search(lead.prose) and not RESULT.search(lead.prose) and not lead.targets:
        return is_plain_shape and len(chain.last.candidate.looks) > 2
    is_labelled = bool(lead.targets) and lead.link is Link.COLON
    is_set_apart = is_labelled or (opens and not lead.targets) or len(operands) > 1
    if not sizes and not fields and Look.NAME not in looks:
        return _is_numeric_shape(chain, is_set_apart, is_alone or is_labelled, after)
    if fields:
        return is_set_apart and sizes > fields
    if not sizes:
        return is_set_apart and (is_alone or is_labelled) and _has_plain_names(dims, looks)
    return is_set_apart or is_plain_shape or Look.NAME not in looks


def _is_hypothetical(before: str, after: str, chain: Chain) -> bool:
    if _CONDITION_AFTER.match(after) or re.search(r"[\w)\]] *[*×@] *$|[0-9] ?x $", before):
        return True
    clause = re.split(r"[;。|\n]|\. (?<!e\.g\. )", before)[-1]
    if chain.targets or chain.first.lead.link is Link.COLON:
        return bool(
            re.search(r"(?i)\b(?:if|when|e\.g)\b|例如|比如|如果|假[设如]|若|时[,:]", clause)
        )
    return _HYPOTHETICAL.search(clause) is not None


def _is_keyed(operand: Operand) -> bool:
    return operand.lead.link is Link.KEYWORD or operand.candidate.is_size_object


def _is_batched(operand: Operand) -> bool:
    """Nothing but a shape starts with a batch axis."""
    dims, looks = operand.candidate.shape.dims, operand.candidate.looks
    if len(dims) < 2 or (Look.FIELD in looks[2:] and Look.SIZE not in looks[1:]):
        return False
    first = dims[0].lower()
    if first.endswith(("idx", "index", "id")):
        return False
    return dims[0] == "B" or first in ("bs", "bsz") or first.startswith(("batch", "批"))


def _fits_form(operand: Operand, chain: Chain, after: str, opens: bool) -> bool:
    """Whether there is the extra evidence that the doubtful ways to write a shape need."""
    candidate, lead = operand
    looks, rank = candidate.looks, len(candidate.looks)
    is_chained = len(chain.steps) > 1
    if candidate.form is Form.BRACKETS:
        return True
    if candidate.form is Form.LONE:
        if _is_keyed(operand) or is_chained:
            return True
        is_whole = opens and (not lead.targets or lead.link is Link.COLON)
        is_square = candidate.shape.dims and after is not None and lead.link is Link.COLON
        if not rank:
            return False
        return looks == (Look.SIZE,) and bool(is_square or (is_whole and _ends_clause(after)))
    if candidate.form is Form.SUBSCRIPT:
        if _is_keyed(operand) or lead.dtype:
            return True
        is_short = bool(lead.targets) and len(lead.targets[0].name) <= 2
        return bool(lead.targets) and _is_batched(operand) and (is_short or is_chained)
    is_introduced = not lead.prose or lead.link is not Link.SPACE or is_han(lead.prose[-1])
    if operand is chain.first and not (is_introduced or is_chained or _is_batched(operand)):
        return False
    if lead.targets and lead.link is Link.SPACE and not _is_batched(operand):
        return False
    if operand is chain.last and not _ends_clause(after):
        return False
    if _is_keyed(operand):
        return True
    if Look.SIZE not in looks:
        return set(looks) <= {Look.NUMBER, Look.WILDCARD} and (rank > 2 or _has_rank_3(chain))
    if Look.FIELD in looks and not _is_batched(operand):
        return False
    return rank > 2 or is_chained or (Look.NAME not in looks and not lead.prose)


def _has_rank_3(chain: Chain) -> bool:
    return any(len(operand.candidate.looks) > 2 for step in chain.steps for operand in step)


def _ends_clause(after: str) -> bool:
    return bool(_BARE_END.match(after)) or (after[:1] == " " and is_han(after.lstrip(" ")[:1]))


def _is_numeric_shape(chain: Chain, is_set_apart: bool, is_alone: bool, after: str) -> bool:
    dims = chain.last.candidate.shape.dims
    lead = chain.first.lead
    if dims == ("-1", "1") or lead.link is Link.EQUALS:
        return False
    if len(chain.steps) > 1:
        return True
    if all(dim in ("-1", "1", "2", "3", "4") for dim in dims) and len(set(dims)) == len(dims) > 1:
        return False
    if RESULT.search(lead.prose) or _TENSOR_AFTER.match(after):
        return True
    return is_set_apart and (is_alone or len(dims) > 2 or _ends_clause(after))


def _has_plain_names(dims: list[str], looks: list[Look]) -> bool:
    """Whether unfamiliar names are still written as axes are: short symbols, or beside a number."""
    if Look.NUMBER in looks or Look.WILDCARD in looks or len(dims) == 1:
        return True
    return all(dim.endswith("s") or len(dim) <= 2 for dim in dims) and not set(dims) <= set(
        "qkvrgb"
    )
