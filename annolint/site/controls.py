"""What a reader steers by: the file strip, the contents list, the layer filter and the run switch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from annolint.notes.tags import Layer
from annolint.site.evidence import Run
from annolint.site.labels import run_labels
from annolint.site.page import Heading, Place, escape


def file_strip(links: Iterable[str]) -> str:
    return f'<nav class="al-files" aria-label="源文件" data-search-exclude>{"".join(links)}</nav>'


def contents_list(headings: Iterable[Heading]) -> str:
    links = "".join(
        f'<a href="{Place("", anchor).href("")}" data-level="{level}">'
        f"{escape(title.partition('.')[2] or title)}</a>"
        for level, anchor, title in headings
    )
    return links and f'<nav class="al-outline" aria-label="目录" data-search-exclude>{links}</nav>'


def contents_menu(headings: Iterable[Heading]) -> str:
    listed = contents_list(headings)
    summary = '<summary>目录<span class="al-here"></span></summary>'
    return listed and f'<details class="al-contents">{summary}{listed}</details>'


def layer_key(layer: Layer | None) -> str:
    return layer.name.lower() if layer else "plain"


def layer_name(layer: Layer | None) -> str:
    return layer.value if layer else "普通注释"


def layer_filter(counts: Counter[Layer | None]) -> str:
    if not counts:
        return ""
    boxes = "".join(
        f'<label data-layer="{layer_key(layer)}">'
        f'<input type="checkbox" name="layer" value="{layer_key(layer)}" checked>'
        f"{layer_name(layer)}<small>{counts[layer]}</small></label>"
        for layer in (*Layer, None)
        if counts[layer] or (layer and any(counts))
    )
    return f'<span class="al-filter" role="group" aria-label="显示哪些层">{boxes}</span>'


def for_run(tag: str, run: Run, order: int, html: str) -> str:
    """An element that shows while the switch is on this run; at first, on the first."""
    return f'<{tag} data-run="{run.key}"{" hidden" * bool(order)}>{html}</{tag}>'


def run_switch(runs: Sequence[Run]) -> str:
    if not runs:
        return '<span class="al-runs">没有运行记录</span>'
    labelled = zip(runs, run_labels([run.command for run in runs]), strict=True)
    options = "".join(
        f'<option value="{run.key}">{escape(run.label or name)}</option>' for run, name in labelled
    )
    return f'<label class="al-runs">实测尺寸<select name="run">{options}</select></label>'
