"""Joins would-be shapes into arrow chains and products: `(B, K) @ (K, D) -> (B, D)`."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from annolint.notes.axes import Look
from annolint.notes.context import Lead, Link, read_lead
from annolint.notes.model import Mention, Shape
from annolint.notes.shapes import ARROW, Candidate, Form, find_candidates

_LONGEST_GAP = 80


class Joint(enum.Enum):
    ARROW = enum.auto()
    PRODUCT = enum.auto()
    EQUALS = enum.auto()
    LIST = enum.auto()


class Operand(NamedTuple):
    candidate: Candidate
    lead: Lead

    def named_shape(self, chain: Chain) -> Shape:
        targets = self.lead.targets
        is_own = len(targets) == 1 and targets != chain.targets
        return self.candidate.shape._replace(name=targets[0].name if is_own else None)


class Chain(NamedTuple):
    steps: tuple[tuple[Operand, ...], ...]
    """Split at the arrows."""

    @property
    def first(self) -> Operand:
        return self.steps[0][0]

    @property
    def last(self) -> Operand:
        return self.steps[-1][-1]

    @property
    def start(self) -> int:
        return self.first.lead.start

    @property
    def end(self) -> int:
        return self.last.candidate.end

    @property
    def targets(self) -> tuple[Mention, ...]:
        """In `q (B, K) @ k (K, D) -> (B, D)`, `q` names an operand and not the result."""
        if self.last.lead.targets:
            return self.last.lead.targets
        is_one_tensor = len(self.steps[0]) == 1 or (
            self.first.lead.link is not Link.SPACE and not self.steps[0][1].lead.targets
        )
        return self.first.lead.targets if is_one_tensor else ()


_TRANSPOSED = r"(?:\^T|\.m?T|ᵀ)?"
_JOINTS = (
    (
        Joint.ARROW,
        re.compile(
            rf"(?:(?:[^,;。|>→(]|\([^()]*\)){{0,30}}?{ARROW}){{1,3}}[^,;。|>→*×]{{0,24}}"
            r"|(?:back )?(?:to|into)(?: the)?|[^,;。|]{0,6}[变转换化平射塑整展置][为成到]|到"
        ),
    ),
    (Joint.PRODUCT, re.compile(rf"{_TRANSPOSED} *(?:[@xX×*·⊙⊗+/-]|dot|matmul|乘以?)")),
    (Joint.EQUALS, re.compile(rf"{_TRANSPOSED} *=")),
    (Joint.LIST, re.compile(r"[,、&和与]|and")),
)


def find_chains(text: str, with_scalars: bool) -> list[Chain]:
    operands: list[Operand] = []
    joints: list[Joint | None] = []
    floor = 0
    for candidate in find_candidates(text, with_scalars):
        if _is_enumeration(text, candidate) or _is_aside(text, candidate):
            continue
        joint, lead = _join(text, floor, candidate) if operands else (None, None)
        operands.append(Operand(candidate, lead or read_lead(text, floor, candidate.start)))
        joints.append(joint)
        floor = candidate.end
    chains: list[list[list[Operand]]] = []
    for index, (operand, joint) in enumerate(zip(operands, joints, strict=True)):
        if joint is Joint.ARROW or (joint is Joint.EQUALS and len(chains[-1][-1]) > 1):
            chains[-1].append([operand])
        elif joint is Joint.PRODUCT or (
            joint is Joint.LIST and len(chains[-1]) == 1 and _feeds_arrow(operands, joints, index)
        ):
            chains[-1][-1].append(operand)
        else:
            chains.append([[operand]])
    return [Chain(tuple(map(tuple, steps))) for steps in chains]


def _is_enumeration(text: str, candidate: Candidate) -> bool:
    """Names listed in a sentence, or before a shape: `q, k: (B, T)`."""
    if candidate.form is not Form.BARE:
        return False
    after = text[candidate.end : candidate.end + 12].lstrip(" ")
    if candidate.shape.dims[-1].endswith((".shape", ".dtype", ".device")):
        return True
    sizes = sum(look in (Look.SIZE, Look.NUMBER, Look.WILDCARD) for look in candidate.looks)
    return sizes * 2 < len(candidate.looks) or after.startswith(
        (":", ".shape", "的", "形状", "shape:", "are", "and ", "均", "都")
    )


def _is_aside(text: str, candidate: Candidate) -> bool:
    """The `(stride 2)` of `(B, T) -> conv (stride 2) -> (B, S)`."""
    if candidate.form is not Form.LONE or not candidate.looks:
        return False
    if " " in candidate.shape.dims[0] and not candidate.shape.dims[0].startswith(("batch", "num")):
        return True
    before = text[max(0, candidate.start - 12) : candidate.start].rstrip(" ")
    is_introduced = before.endswith((":", "=", ">", "→", "shape", "为", "是"))
    return candidate.looks[0] in (Look.NAME, Look.FIELD) and not is_introduced


def _join(text: str, floor: int, candidate: Candidate) -> tuple[Joint | None, Lead | None]:
    if candidate.start - floor > _LONGEST_GAP:
        return None, None
    whole = text[floor : candidate.start].strip(" `\n")
    for joint, pattern in _JOINTS:
        if pattern.fullmatch(whole) and not (joint is Joint.ARROW and _ends_in_lead(whole)):
            return joint, Lead(candidate.start, Link.SPACE)
    operator = _JOINTS[1][1].match(whole)
    start = (
        text.index(whole, floor) + operator.end()
        if operator and not re.search(ARROW, whole)
        else floor
    )
    if text[start : start + 1].isalnum() and text[start - 1].isalpha():
        start = floor
    lead = read_lead(text, start, candidate.start)
    gap = text[floor : lead.start].strip(" `\n").replace("\n", " ")
    if not lead.targets and gap.lstrip(",;| ").lower() in ("输出", "output"):
        return Joint.ARROW, lead
    return next((joint for joint, pattern in _JOINTS if pattern.fullmatch(gap)), None), lead


def _ends_in_lead(gap: str) -> bool:
    return not gap.endswith((">", "→")) and re.search(ARROW, gap) is not None


def _feeds_arrow(operands: list[Operand], joints: list[Joint | None], index: int) -> bool:
    """Whether a listed shape is one of several inputs: `(B, T), (B, S) -> (B, T+S)`."""
    for following in range(index + 1, min(index + 5, len(joints))):
        if joints[following] is not Joint.LIST:
            is_named = bool(operands[index].lead.targets)
            names_result = bool(operands[following].lead.targets)
            return joints[following] is Joint.ARROW and (names_result or not is_named)
    return False
