"""A module tree as nested boxes in inline SVG."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from annolint.cli.terminal import width
from annolint.site.evidence import Module
from annolint.site.page import escape

_WIDTH = 880
_PAD = 10
_GAP = 8
_LINE = 17
_CHAR = 7.25
_MAX_DEPTH = 6
_MAX_BOXES = 240

Href = Callable[[Module], str | None]


def count_text(parameters: int) -> str:
    rounded = float(f"{parameters:.3g}")
    for size, unit in ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "K")):
        if rounded >= size:
            return f"{rounded / size:g}{unit}"
    return str(parameters)


def _structure(module: Module) -> tuple[object, ...]:
    children = sorted(module.children, key=lambda child: child.name)
    return module.class_name, module.parameters, tuple(map(_structure, children))


def _folded(children: Sequence[Module]) -> Iterator[tuple[Module, int]]:
    """Numbered siblings of one structure become one box: `layers.3–60`, 58 times."""

    def kind(module: Module) -> tuple[str, object]:
        stem, _, last = module.name.rpartition(".")
        return (stem, _structure(module)) if last.isdecimal() else ("", module)

    boxes: dict[object, list[Module]] = {}
    for index, (key, alike) in enumerate(groupby(_without_lists(children), kind)):
        members = list(alike)
        # In a list of blocks, two kinds may also take turns.
        boxes.setdefault(key if key[0] and members[0].children else index, []).extend(members)
    for members in boxes.values():
        shown = next((member for member in members if member.order is not None), members[0])
        yield shown._replace(name=_range_name(members)), len(members)


def _range_name(members: list[Module]) -> str:
    first, *rest = (member.name.rpartition(".")[2] for member in members)
    if not rest:
        return members[0].name
    if int(rest[-1]) - int(first) == len(rest):
        return f"{members[0].name}–{rest[-1]}"
    return ",".join([members[0].name, *(rest if len(rest) < 4 else [rest[0], "…", rest[-1]])])


def _without_lists(children: Sequence[Module]) -> Iterator[Module]:
    for child in children:
        if child.class_name in ("ModuleList", "ModuleDict"):
            for item in _without_lists(child.children):
                yield item._replace(name=f"{child.name}.{item.name}")
        else:
            yield child


class _Canvas:
    def __init__(self, href: Href) -> None:
        self._href = href
        self._opened: set[object] = set()
        self._boxes = 0

    def container(
        self, module: Module, repeat: int, x: float, y: float, room: float, depth: int
    ) -> tuple[str, float]:
        """Its SVG and its height. Small boxes flow in rows; one with children takes a whole row."""
        self._opened.add(_structure(module))
        left, inner = x + _PAD, room - 2 * _PAD
        title, shapes = _title(module, repeat), _shapes(module)
        idle = sum(child.parameters or 0 for child in module.children if child.order is None)
        if idle and depth == 0:
            title += f"（其中 {count_text(idle)} 在虚线框里）"
        parts = [_text(title, left, y + 20, "al-name", inner)]
        top = y + 30
        if (width(title) + width(shapes) + 3) * _CHAR > inner:
            parts.append(_text(shapes, left, y + 20 + _LINE, "al-dim", inner))
            top += _LINE
        else:
            parts.append(_text(shapes, left + inner, y + 20, "al-dim al-end", inner))
        cursor, row_height, inside = left, 0.0, []
        for child, times in _folded(module.children):
            self._boxes += 1
            opens = (
                child.children
                and depth < _MAX_DEPTH
                and self._boxes < _MAX_BOXES
                and _structure(child) not in self._opened
            )
            lines = _leaf_lines(child, times)
            need = inner if opens else min(max(map(width, lines)) * _CHAR + 2 * _PAD, inner)
            if cursor > left and cursor + need > left + inner:
                cursor, top, row_height = left, top + row_height + _GAP, 0
            if opens:
                svg, height = self.container(child, times, left, top, inner, depth + 1)
            else:
                svg, height = self._leaf(child, lines, cursor, top, need)
            inside.append(svg)
            cursor, row_height = cursor + need + _GAP, max(row_height, height)
        height = top + row_height + _PAD - y
        box = self._box(module, x, y, room, height, f"al-depth{depth % 3}", parts)
        return box + "".join(inside), height

    def _leaf(
        self, module: Module, lines: list[str], x: float, y: float, room: float
    ) -> tuple[str, float]:
        texts = [
            _text(
                line, x + _PAD, y + 1 + _LINE * row, "al-dim" if row > 1 else "al-name", room - _PAD
            )
            for row, line in enumerate(lines, start=1)
        ]
        height = _LINE * len(lines) + _PAD
        return self._box(module, x, y, room, height, "al-leaf", texts), height

    def _box(
        self, module: Module, x: float, y: float, room: float, height: float, kind: str, texts: list[str]
    ) -> str:  # fmt: skip
        facts = [module.class_name, _shapes(module)]
        if module.parameters is not None:
            facts.append(f"{module.parameters:,} 个参数")
            kind += " al-idle" * (module.order is None)
        content = (
            f"<title>{escape('，'.join(filter(None, facts)))}</title>"
            f'<rect class="{kind}" x="{x:.0f}" y="{y:.0f}" width="{room:.0f}" height="{height:.0f}" '
            f'rx="6"></rect>{"".join(texts)}'
        )
        href = self._href(module)
        return f'<a href="{href}">{content}</a>' if href else f"<g>{content}</g>"


def _name(module: Module, repeat: int) -> str:
    return f"{module.name} ×{repeat}" if repeat > 1 else module.name


def _kind(module: Module, repeat: int) -> str:
    if not module.parameters:
        return module.class_name
    return f"{module.class_name} · {'各 ' * (repeat > 1)}{count_text(module.parameters)}"


def _title(module: Module, repeat: int) -> str:
    return ": ".join(filter(None, [_name(module, repeat), _kind(module, repeat)]))


def _shapes(module: Module) -> str:
    return f"{module.inputs} → {module.outputs}".strip() if module.outputs else ""


def _leaf_lines(module: Module, repeat: int) -> list[str]:
    lines = [_name(module, repeat), _kind(module, repeat)]
    return [*lines, f"→ {module.outputs}"] if module.outputs else lines


def _text(text: str, x: float, y: float, kind: str, room: float) -> str:
    fitting = int(room / _CHAR)
    shown = text if len(text) <= fitting else f"{text[: fitting - 1]}…"
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{escape(shown)}</text>'


def draw(roots: Sequence[Module], href: Href) -> Iterator[str]:
    """One picture for each root. A structure is opened only where it first shows."""
    canvas = _Canvas(href)
    for root in roots:
        svg, height = canvas.container(root, 1, 1, 1, _WIDTH - 2, 0)
        yield (
            f'<svg viewBox="0 0 {_WIDTH} {height + 2:.0f}" role="group" '
            f'aria-label="{escape(root.class_name)} 的模块结构">{svg}</svg>'
        )
