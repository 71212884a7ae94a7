from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from annolint.context import Context
from annolint.language import Text
from annolint.rules.base import Problem, Rule
from annolint.source.document import Document

if TYPE_CHECKING:
    from annolint.drift.stale import Drift
    from annolint.drift.steps import Step

_LINES_SHOWN = 12
_COLUMNS_SHOWN = 200

_HEADLINES = {
    "CHANGED": Text("the statement changed, and its note did not", "语句已改动，注释却没有变"),
    "VANISHED": Text("the statement is gone, and its note is not", "语句已删除，注释却还在"),
    "PARTED": Text(
        "an edit parted this note from its statement, and it now sits on another",
        "改动把注释与原语句分开了，它现在挂在另一条语句上",
    ),
    "RENAMED": Text(
        "a name changed in the code, and not in this note", "代码里的名字已改，注释里的却没有改"
    ),
    "RELIED_ON": Text(
        "code that this note relies on changed, and the note did not",
        "注释所依据的代码已改动，注释却没有变",
    ),
    "REORDERED": Text(
        "the order of the steps changed, and this note did not", "步骤的先后已改变，注释却没有变"
    ),
    "ADDED": Text(
        "the code gained something that this note says it lacks", "注释说没有的东西，代码里现在有了"
    ),
}
_MESSAGE = Text("{headline}\n{code}", "{headline}\n{code}")
_HELP = Text(
    "Update or delete the note. If it is still true, rerun with `--accept {place}`.",
    "请更新或删去注释；若它仍然成立，加上 `--accept {place}` 再运行一次。",
)


def check(context: Context) -> Iterator[Problem]:
    if context.past is None:
        return
    # Imported here, so that a run without `--since` does not pay for them.
    from annolint.drift.anchors import anchor
    from annolint.drift.stale import find_drift

    document = context.document
    for drift in find_drift(document, context.past, context.settings.placement, context.glossary):
        note = drift.note
        message = _MESSAGE.format(
            headline=_HEADLINES[drift.cause.name], code=_diff(drift, document)
        )
        # The note is not faulted: it earns the same density with and without `--since`.
        yield Problem(
            note.range(),
            message,
            _HELP.format(place=f"{document.path}:{note.line}"),
            scope=note.scope.qualified_name,
            anchor=anchor(note, drift.new.form if drift.new else None),
        )


def _diff(drift: Drift, document: Document) -> str:
    old = _code(drift.old) if drift.old else []
    if drift.cause.name == "REORDERED":
        return "\n".join(_marked("~", old))
    new = _code(drift.new) if drift.new and drift.cause.name != "VANISHED" else []
    if max(len(old), len(new)) > _LINES_SHOWN:
        # Of a long statement, show the part where the two start to differ.
        shared = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
        if shared > 2:
            old, new = (["...", *lines[shared - 1 :]] for lines in (old, new))
    step = drift.old or drift.new
    path = step.version.document.path if step else document.path
    heading = [] if path == document.path else [f"{path}:"]
    return "\n".join([*heading, *_marked("-", old), *_marked("+", new)])


def _code(step: Step) -> list[str]:
    statement, document = step.statement, step.version.document
    numbers = range(statement.first_line, statement.end_line + 1)
    return [document.line_text(number).removeprefix(statement.indent) for number in numbers]


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines[:_LINES_SHOWN] + ["..."] * (len(lines) > _LINES_SHOWN):
        yield f"{mark} {line[:_COLUMNS_SHOWN]}" + "..." * (len(line) > _COLUMNS_SHOWN)


RULE = Rule(
    code="AL404",
    name="stale-note",
    summary="With `--since`: the code changed or vanished, and its note did not.",
    doc="""
    `check --since REV` compares each file with its version where the branch left `REV`. It
    reports a note that stayed the same while its statement changed, or while a constant, default
    or function that it speaks of changed in the file or in one that it imports from, or the order
    of steps that it tells. The examples were committed with `F.silu`.

    Reformatting, moved code, renamed files and a rename made in both code and note pass. So does
    a 数据流层 note that holds only claims, since `verify` judges those. `--accept PATH:LINE`
    keeps a note that is still true. A suppression of this rule is never reported as unused.
    """,
    bad="""
    hidden = F.relu(gate) * up
    # 【算法层】 门是平滑的，负的输入也有梯度
    """,
    good="""
    hidden = F.relu(gate) * up
    # 【算法层】 门在负的一侧完全关闭，那里没有梯度
    """,
    check=check,
    reads_history=True,
)
