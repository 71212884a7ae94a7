"""Reads the claims in a note: shapes, dtypes, devices and `requires_grad`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from annolint.notes.axes import is_variadic, is_wildcard
from annolint.notes.chains import Chain, find_chains
from annolint.notes.context import Lead, Link, read_lead
from annolint.notes.lookalikes import LISTING, select_claimed
from annolint.notes.model import Claim, Mention, Span
from annolint.notes.properties import (
    TORCH_DTYPES,
    Property,
    find_loose_properties,
    find_properties,
    read_dtype,
)
from annolint.notes.tags import Layer
from annolint.notes.writing import NAME, is_code, narrow

__all__ = ["is_variadic", "is_wildcard", "parse_claims"]

_MAY_CLAIM = re.compile(
    r"[(\[×（［【]|[,，] *(?![a-z]+ [a-z]+ [a-z])[\w.-]|[ 0-9A-Z]x[ 0-9A-Z]|\b\w [\w(][ /*]|\bbx"
    r"|dtype|device|requires_grad|类型|精度|设备|标量"
    r"|(?:16|32|64|int8|bool|long)\s*$"
)
_MAY_CLAIM_IN_PROSE = re.compile(r"[(\[（［【]|[Ss]hape|形状|维度")
# Outside 数据流层 notes, a shape needs a keyword or a batch axis.
_KEYWORD_OR_BATCH = re.compile(r"hape|HAPE|形[状如]|\.[SsDd]i|[BＢ批]|bs|batch")
_NAME_AND_COLON = re.compile(rf" *(?:{NAME} *(?::|is |[为是]))?")
_WHOLE_CAST = re.compile(rf"(?:(?:转换?|[升降])[为成到回]|(?:cast|convert) to) ?({NAME})")
_SEPARATORS = " ,|;\n"


@lru_cache(maxsize=4096)
def parse_claims(text: str, layer: Layer | None) -> tuple[Claim, ...]:
    """`text` has neither `#` nor tag; `layer` is None for a plain comment."""
    if layer in (None, Layer.DATAFLOW):
        if not _MAY_CLAIM.search(text):
            return ()
    elif not (_KEYWORD_OR_BATCH.search(text) and _MAY_CLAIM_IN_PROSE.search(text)):
        return ()
    text = narrow(text)
    if layer is None and is_code(text):
        return ()
    chains = find_chains(text, with_scalars=layer is Layer.DATAFLOW)
    groups = [_shape_claims(text, chain) for chain in select_claimed(text, chains, layer)]
    groups = list(_respectively(text, groups))
    if layer in (None, Layer.DATAFLOW) or groups:
        groups = _add_properties(text, groups, chains, layer)
    return tuple(claim for group in groups for claim in group)


def _for_targets(claim: Claim, targets: tuple[Mention, ...]) -> list[Claim]:
    return [claim._replace(target=name, target_span=span) for name, span in targets] or [claim]


def _shape_claims(text: str, chain: Chain) -> list[Claim]:
    *steps, (last,) = chain.steps
    claim = Claim(
        Span(chain.start, chain.end),
        shape=last.candidate.shape,
        steps=tuple(tuple(operand.named_shape(chain) for operand in step) for step in steps),
    )
    if dtype := last.lead.dtype:
        claim = claim._replace(dtype=read_dtype(dtype.name), dtype_span=dtype.span)
    for stated in find_loose_properties(text, chain.end):
        claim = _with(claim, stated)
    return _for_targets(claim, chain.targets)


def _respectively(text: str, groups: list[list[Claim]]) -> Iterator[list[Claim]]:
    """In `h, c: (B, D), (B, E)` the shapes go with the names in order.

    Fewer shapes than names, as in a list that goes on in the next line, claim nothing.
    """
    waiting = groups[::-1]
    while waiting:
        named = waiting.pop()
        listed = named[:1]
        while len(listed) < len(named) and waiting and not waiting[-1][0].target:
            if text[listed[-1].span.end : waiting[-1][0].span.start].strip() not in LISTING:
                break
            listed += waiting.pop()
        if len(named) == len(listed):
            for name, claim in zip(named, listed, strict=True):
                yield [claim._replace(target=name.target, target_span=name.target_span)]
        elif len(listed) == 1 and (waiting or text[named[0].span.end :].strip() != ","):
            yield named


def _with(claim: Claim, stated: Property) -> Claim:
    if getattr(claim, stated.key) is not None:
        return claim
    span = Span(min(claim.span.start, stated.span.start), max(claim.span.end, stated.span.end))
    if isinstance(stated.value, bool):
        return claim._replace(span=span, requires_grad=stated.value)
    if stated.key == "device":
        return claim._replace(span=span, device=stated.value)
    return claim._replace(span=span, dtype=stated.value, dtype_span=stated.value_span)


def _add_properties(
    text: str, shaped: list[list[Claim]], chains: list[Chain], layer: Layer | None
) -> list[list[Claim]]:
    """Give each keyed property to the tensor that it names, or else to the one before it."""
    properties = find_properties(text)
    if not properties and not chains:
        return _lone_dtype(text, layer)
    groups: list[list[Claim]] = []
    waiting = shaped[::-1]
    for stated in properties:
        while waiting and waiting[-1][0].span.start <= stated.span.start:
            groups.append(waiting.pop())
        floor = groups[-1][0].span.end if groups else 0
        if floor > stated.span.start:
            continue
        lead = _owner(text, floor, stated)
        if lead.prose and not (layer is Layer.DATAFLOW and _is_attribute(text, stated, lead)):
            continue
        names = [target.name for target in lead.targets]
        if groups and (not names or names == [claim.target for claim in groups[-1]]):
            if layer is Layer.DATAFLOW or _only_separators(text[floor : lead.start]):
                for group in groups[-8:] if stated.is_shared else groups[-1:]:
                    group[:] = [_with(claim, stated) for claim in group]
        elif not names and waiting and _only_separators(text[: lead.start]):
            waiting[-1] = [_with(claim, stated) for claim in waiting[-1]]
        elif layer is Layer.DATAFLOW or _stands_alone(text, floor, lead, stated):
            claim = _with(Claim(Span(lead.start, stated.span.end)), stated)
            groups.append(_for_targets(claim, lead.targets))
    return groups + waiting[::-1]


def _owner(text: str, floor: int, stated: Property) -> Lead:
    """The `x` of `x.dtype=…`, `x 的 dtype 为…`, `x: dtype=…` and, opening a note, `x | dtype=…`."""
    before = text[max(floor, stated.span.start - 8) : stated.span.start]
    kept = before.removesuffix(".").rstrip(" 的" if floor else " 的|,")
    if floor and stated.span.start - floor == len(before) and _only_separators(before):
        return Lead(stated.span.start, Link.SPACE)
    return read_lead(text, floor, stated.span.start - len(before) + len(kept))


def _is_attribute(text: str, stated: Property, lead: Lead) -> bool:
    return bool(lead.targets) and text[stated.span.start - 1] == "." and "若" not in lead.prose


def _only_separators(text: str) -> bool:
    return not text.strip(_SEPARATORS + "(")


def _stands_alone(text: str, floor: int, lead: Lead, stated: Property) -> bool:
    """`# dtype=torch.float32,` is an argument that was switched off."""
    rest = text[stated.span.end : stated.span.end + 20].strip()
    is_whole = not rest or (rest[0] in ",|;" and len(rest) > 1)
    is_assignment = text.startswith((f"{stated.key} = ", 'device="'), stated.span.start)
    if lead.targets and lead.link is Link.SPACE and text[stated.span.start - 1] == " ":
        return False
    return is_whole and not is_assignment and _only_separators(text[floor : lead.start])


def _lone_dtype(text: str, layer: Layer | None) -> list[list[Claim]]:
    """`# idx: int64`, or a note that is nothing but a dtype or a cast to it."""
    cast = _WHOLE_CAST.fullmatch(text) if layer is Layer.DATAFLOW else None
    if cast and (dtype := read_dtype(cast[1])):
        return [[Claim(Span(*cast.span()), dtype=dtype, dtype_span=Span(*cast.span(1)))]]
    head = _NAME_AND_COLON.match(text)
    assert head is not None
    lead = read_lead(text, 0, head.end())
    properties = find_loose_properties(text, head.end())
    if not properties or lead.prose or lead.link is Link.SHAPE:
        return []
    first = text[slice(*properties[0].span)]
    is_torch_name = first.startswith("torch.") or (first in TORCH_DTYPES and first != "bool")
    if layer is None and not (is_torch_name and _only_separators(text[properties[-1].span.end :])):
        return []
    claim = Claim(Span(min(lead.start, properties[0].span.start), properties[0].span.end))
    for stated in properties:
        claim = _with(claim, stated)
    return [_for_targets(claim, lead.targets)]
