"""A folder's overview: its guide, module diagram, reading paths and figures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from annolint.density import Tally
from annolint.notes.tags import Layer
from annolint.outline import Definition
from annolint.site.controls import file_strip, for_run, layer_key, layer_name, run_switch
from annolint.site.diagram import draw
from annolint.site.evidence import VERDICT_LABELS, Module, Run
from annolint.site.guide import Guide
from annolint.site.library import Group, Library
from annolint.site.page import Heading, Page, Place, escape, frame, link, table
from annolint.site.source_page import Rendered

_DIAGRAM = Heading(2, "modules", "模块结构")
_PATHS = Heading(2, "reading", "阅读路线")
_FIGURES = Heading(2, "figures", "注释与验证")
OWN_ANCHORS = ("top", _DIAGRAM.anchor, _PATHS.anchor, _FIGURES.anchor)
_MAX_DIAGRAMS = 3

_MEASURED = (
    "同一个框里的模块按首次执行的先后排列，标有参数量和输出形状，虚线框在这次运行中没有被调用（也可能只用到了它的权重）。"
    "结构相同的模块只展开一次。点击可跳到源码。"
)
_SKETCHED = "没有运行记录，这张图是从各个类的 <code>__init__</code> 读出来的，不含形状和参数量。点击可跳到源码。"
_NO_ORDER = "执行顺序来自实际运行。用 <code>--run</code> 给出一条运行模型的命令即可看到。"


def overview_page(group: Group, guide: Guide, library: Library) -> Page:
    models = library.measured_models(group)
    own = {
        _DIAGRAM: _diagrams(group, models, library),
        _PATHS: _reading_paths(group, models, library),
    }
    sections = {heading: html for heading, html in own.items() if html}
    html = frame(
        "overview", guide.title, file_strip(file.link(group.folder) for file in group.files),
        guide.lead, *(heading.html + html for heading, html in sections.items()), guide.body,
        _FIGURES.html, _layer_figures(group.files), _file_figures(group),
    )  # fmt: skip
    return Page(group.folder, guide.title, html, (*sections, *guide.headings, _FIGURES))


def home_page(title: str, groups: Sequence[tuple[Group, Guide]]) -> Page:
    cards, rows = [], []
    for group, guide in groups:
        name = link(Place(group.folder), "", escape(guide.title))
        rows.append([name, str(len(group.files)), *_totals(group.files)])
        if guide.summary:
            cards.append(f"<p><b>{name}</b>{escape(guide.summary)}</p>")
    html = frame(
        "overview", title, f'<div class="al-cards">{"".join(cards)}</div>',
        table(["目录", "文件", "语句", "注释密度", "已证实的断言"], rows),
        _layer_figures([file for group, _ in groups for file in group.files]),
    )  # fmt: skip
    return Page("", title, html)


def _most_telling(roots: list[Module]) -> list[Module]:
    """The largest of each file come first, so that one model's variants crowd out no other model."""
    by_size = sorted(roots, key=lambda root: -len(list(root.walk())))
    largest = {root.path: root for root in reversed(by_size)}
    return sorted(by_size, key=lambda root: root is not largest[root.path])[:_MAX_DIAGRAMS]


def _diagrams(group: Group, models: dict[Run, list[Module]], library: Library) -> str:
    def href(module: Module) -> str | None:
        file = library.defining(module)
        return file and file.place(module.class_name).href(group.folder)

    def figures(roots: list[Module]) -> str:
        return "".join(
            f'<figure class="al-diagram" data-search-exclude>{svg}</figure>'
            for svg in draw(_most_telling(roots), href)
        )

    if not models:
        sketch = figures(library.sketched_models(group))
        return sketch and f'<p class="al-aside">{_SKETCHED}</p>{sketch}'
    by_run = (
        for_run("div", run, i, figures(roots)) for i, (run, roots) in enumerate(models.items())
    )
    switch = f'<form class="al-switch" data-search-exclude>{run_switch(list(models))}</form>'
    return f'<p class="al-aside">{_MEASURED}</p>{switch}{"".join(by_run)}'


def _execution_order(roots: list[Module], origin: str, library: Library) -> str:
    called = [module for root in roots for module in root.walk() if module.order is not None]
    stops = (
        f"<li>{link(file.place(module.class_name), origin, escape(module.class_name))} "
        f"<span>{escape(file.summaries[module.class_name])}</span></li>"
        for module in sorted(called, key=lambda module: module.order or 0)
        if (file := library.defining(module))
    )
    return f"<ol>{''.join(dict.fromkeys(stops))}</ol>"


def _leaves_first(group: Group, library: Library) -> str:
    def stop(file: Rendered, found: Definition) -> str:
        href = file.place(found.name).href(group.folder)
        about = escape(file.summaries.get(found.name) or file.file.title)
        return f'<a class="al-{found.kind}" href="{href}" title="{about}">{escape(found.name)}</a>'

    steps = library.leaves_first(group)
    annotated = any(step.definition.tally.annotated for step in steps)
    # Among annotated code, a bare function is plumbing.
    shown = [s for s in steps if s.definition.tally.annotated or s.definition.kind == "class"]
    levels = groupby(shown if annotated else steps, lambda step: step.level)
    return "".join(
        f"<li>{' '.join(stop(file, found) for _, file, found in level)}</li>" for _, level in levels
    )


def _reading_paths(group: Group, models: dict[Run, list[Module]], library: Library) -> str:
    upward = _leaves_first(group, library)
    by_run = "".join(
        for_run("div", run, order, _execution_order(roots, group.folder, library))
        for order, (run, roots) in enumerate(models.items())
    )
    downward = "跟着数据走：各个模块类第一次被调用的先后。" if by_run else _NO_ORDER
    return upward and (
        '<nav class="al-paths" aria-label="阅读路线" data-search-exclude>'
        f'<p><b>执行顺序</b> <span class="al-aside">{downward}</span></p>{by_run}'
        '<p><b>自底向上</b> <span class="al-aside">从零件读到整体：每一级只用到它前面的。</span></p>'
        f'<ol class="al-levels">{upward}</ol></nav>'
    )


def _share(part: int, whole: int) -> str:
    if not whole:
        return "—"
    return f'<meter max="{whole}" value="{part}"></meter> {Tally(whole, part, {})}'


def _totals(files: Sequence[Rendered]) -> list[str]:
    statements = sum(file.outline.tally.statements for file in files)
    annotated = sum(file.outline.tally.annotated for file in files)
    verdicts = Counter(verdict for file in files for _, verdict in file.verdicts.elements())
    proved = f"{verdicts['proved']} / {verdicts.total()}" if verdicts else "—"
    if verdicts and verdicts["unchecked"] == verdicts.total():
        proved = f"{verdicts.total()} 条未验证"
    return [str(statements), _share(annotated, statements), proved]


def _layer_figures(files: Sequence[Rendered]) -> str:
    statements = sum(file.outline.tally.statements for file in files)
    verdicts = Counter(key for file in files for key in file.verdicts.elements())
    seen = [name for name in VERDICT_LABELS if any(name == verdict for _, verdict in verdicts)]
    rows = []
    for layer in (*Layer, None):
        notes = sum(file.notes[layer] for file in files)
        covered = sum(file.outline.tally.layers[layer] for file in files) if layer else 0
        cells = [f'<label data-layer="{layer_key(layer)}">{layer_name(layer)}</label>', str(notes)]
        cells.append(_share(covered, statements if layer else 0))
        if layer or notes:
            rows.append([*cells, *(str(verdicts[layer, verdict] or "—") for verdict in seen)])
    explanation = (
        '<p class="al-aside">注释密度是带有合格注释的语句所占的比例。'
        "断言指注释里写明的形状、数据类型、设备或梯度。</p>"
    )
    head = ["层", "注释", "注释密度", *(f"{VERDICT_LABELS[verdict]}的断言" for verdict in seen)]
    return explanation + table(head, rows)


def _file_figures(group: Group) -> str:
    rows = [[file.link(group.folder), *_totals([file])] for file in group.files]
    if len(rows) > 1:
        rows.append(["合计", *_totals(group.files)])
    return table(["文件", "语句", "注释密度", "已证实的断言"], rows)
