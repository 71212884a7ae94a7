from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.edits import Edit
from annolint.language import Text
from annolint.notes.writing import has_han
from annolint.rules.base import Problem, Rule

_MESSAGE = Text(
    "`{written}` is not the glossary's term for {en}; use `{right}`",
    "`{written}` 不是 {en} 的规范译名，应写作 `{right}`",
)
_FIX = Text(
    "Write `{right}`, or run `annolint check --fix`.",
    "改为 `{right}`，或运行 `annolint check --fix`。",
)
_REWORD = Text(
    "Reword it with `{right}` if that is what you mean; to mention the form, put it in backticks.",
    "若确指 `{right}`，请据此改写；若只是提及这种写法，请把它放进反引号。",
)


def check(context: Context) -> Iterator[Problem]:
    document = context.document
    notes = [note for note in document.notes if has_han(note.text)]
    if not notes or not (document.tagged_notes or context.is_model_file):
        return
    for note in notes:
        for wrong in context.glossary.find_wrong(note.text):
            written, right = note.text[slice(*wrong.span)], wrong.suggestion
            fix = wrong.replacement
            yield Problem(
                note.range(wrong.span),
                _MESSAGE.format(written=written, en=wrong.term.en, right=right),
                (_FIX if fix else _REWORD).format(right=right),
                note,
                edits=(Edit(note.range(wrong.fix_span), fix),) if fix else (),
            )


RULE = Rule(
    code="AL301",
    name="wrong-term",
    summary="A comment uses a form of a term that the glossary lists as wrong.",
    doc="""
    One name for each idea keeps notes searchable, and machine translation gives wrong ones
    (`变压器` for Transformer). The rule reads every comment of a model file, or of a file with a
    tagged note. Everyday words such as `值`, `键` and `查询` count only in a definition
    (`query: 查询`) or right beside a cue (`查询q`). English terms, identifiers, paths, text in
    backticks or quotes, and verbs (`把 KV 缓存到显存里`, `再查询q的邻居`) pass.

    `annolint glossary` lists the terms, and the `glossary` setting extends or overrides them.
    """,
    bad="""
    keys = torch.cat([past_keys, keys], dim=1)
    # 【工程层】 复用 KV 缓存，不必重算前文
    """,
    good="""
    keys = torch.cat([past_keys, keys], dim=1)
    # 【工程层】 复用键值缓存，不必重算前文
    """,
    check=check,
    fixable=True,
)
