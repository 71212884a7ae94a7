"""Which scope and which step of the new version each old one became, roughly."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeVar

from annolint.drift.steps import Step, Version
from annolint.source.document import Scope

Item = TypeVar("Item")

_LEAST_LIKENESS = 0.4
_MOST_CANDIDATES = 40


def pair_by(
    olds: Iterable[Item], news: Iterable[Item], key: Callable[[Item], Hashable]
) -> dict[Item, Item]:
    """Items with equal keys, first with first."""
    waiting: dict[Hashable, deque[Item]] = {}
    for new in news:
        waiting.setdefault(key(new), deque()).append(new)
    return {old: queue.popleft() for old in olds if (queue := waiting.get(key(old)))}


def unpaired(
    olds: Iterable[Item], news: Iterable[Item], pairs: dict[Item, Item]
) -> tuple[list[Item], list[Item]]:
    taken = set(pairs.values())
    return [old for old in olds if old not in pairs], [new for new in news if new not in taken]


def pair_alike(
    olds: Sequence[Item],
    news: Sequence[Item],
    old_traits: Callable[[Item], set[Hashable]],
    new_traits: Callable[[Item], set[Hashable]],
) -> dict[Item, Item]:
    """Items that share most of their traits, the most alike first."""
    traits = [new_traits(new) for new in news]
    holders: dict[Hashable, list[int]] = {}
    for index, held in enumerate(traits):
        for trait in held:
            holders.setdefault(trait, []).append(index)
    ranked = []
    for position, old in enumerate(olds):
        own = old_traits(old)
        # A trait that many share tells none apart, and would make this quadratic.
        telling = (holders.get(trait, []) for trait in own)
        votes = Counter(i for found in telling if len(found) <= _MOST_CANDIDATES for i in found)
        for index in votes:
            likeness = 2 * len(own & traits[index]) / (len(own) + len(traits[index]))
            if likeness >= _LEAST_LIKENESS:
                ranked.append((-likeness, position, index))
    pairs, taken = {}, set()
    for _, position, index in sorted(ranked):
        if olds[position] not in pairs and index not in taken:
            pairs[olds[position]] = news[index]
            taken.add(index)
    return pairs


def pair_scopes(old: Version, new: Version) -> dict[Scope, Scope]:
    """By name, then by content for the classes and functions that were renamed or moved."""
    pairs: dict[Scope, Scope] = {}

    def adopt(found: dict[Scope, Scope]) -> None:
        pairs.update(found)
        for before, after in found.items():
            adopt(pair_by(before.children, after.children, lambda scope: (scope.kind, scope.name)))

    adopt({old.document.module: new.document.module})
    for kind in ("class", "def"):
        left = unpaired(old.steps, new.steps, pairs)
        olds, news = ([scope for scope in side if scope.kind == kind] for side in left)
        adopt(pair_alike(olds, news, lambda s: _contents(s, old), lambda s: _contents(s, new)))
    return pairs


def _contents(scope: Scope, version: Version) -> set[Hashable]:
    traits: set[Hashable] = {scope.name}
    for step in version.within(scope):
        traits.update((step.form,) if step.is_parameter else (step.form, step.shape))
        traits.update(note.text for note in step.statement.notes)
    return traits


def pair_steps(olds: list[Step], news: list[Step]) -> tuple[dict[Step, Step], set[Step]]:
    """The pairs within one scope, and the old steps among them that kept their place."""
    pairs = {olds[0]: news[0]} if olds and news and olds[0].is_header else {}
    olds, news = olds[len(pairs) :], news[len(pairs) :]
    same, gaps = _in_order(olds, news, lambda step: (step.is_parameter, step.form))
    pairs |= same
    moved = pair_by(*unpaired(olds, news, pairs), lambda step: (step.is_parameter, step.form))
    taken = set(moved.values())
    for gap_olds, gap_news in gaps:
        pairs |= _pair_gap(
            [step for step in gap_olds if step not in moved],
            [step for step in gap_news if step not in taken],
        )
    in_place = set(pairs)
    pairs |= moved
    return pairs | pair_alike(*unpaired(olds, news, pairs), _traits, _traits), in_place


def _pair_gap(olds: list[Step], news: list[Step]) -> dict[Step, Step]:
    """Steps that changed between the same two neighbours."""
    pairs, gaps = _in_order(olds, news, lambda step: step.shape)
    for gap in gaps:
        found = pair_by(*gap, lambda step: (step.is_parameter, step.binds or step.statement.kind))
        found |= pair_alike(*unpaired(*gap, found), _traits, _traits)
        pairs |= found
    return pairs


def _traits(step: Step) -> set[Hashable]:
    tokens = (token for token in step.form.tokens if token.kind != "node")
    return {(step.is_parameter, word) for token in tokens for word in token.text.split(".")}


def _in_order(
    olds: list[Step], news: list[Step], key: Callable[[Step], Hashable]
) -> tuple[dict[Step, Step], list[tuple[list[Step], list[Step]]]]:
    """The steps that a diff keeps, and the runs that it replaces."""
    pairs: dict[Step, Step] = {}
    gaps = []
    for tag, start, end, new_start, new_end in _diff([*map(key, olds)], [*map(key, news)]):
        run = olds[start:end], news[new_start:new_end]
        if tag == "equal":
            pairs.update(zip(*run, strict=True))
        elif tag == "replace":
            gaps.append(run)
    return pairs, gaps


def _diff(olds: list[Hashable], news: list[Hashable]) -> Iterator[tuple[str, int, int, int, int]]:
    numbers: dict[Hashable, int] = {}
    before, after = ([numbers.setdefault(k, len(numbers)) for k in keys] for keys in (olds, news))
    yield from SequenceMatcher(None, before, after).get_opcodes()
