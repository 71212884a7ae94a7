from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from annolint.context import Context
from annolint.language import Text
from annolint.notes.model import Mention
from annolint.notes.subjects import is_certain_subject, is_certain_tie, is_label, quoted_tensors
from annolint.notes.tags import Layer
from annolint.rules.base import Problem, Rule
from annolint.source.document import Note
from annolint.suggestions import nearest

_CLASS_MEMBER = re.compile(r"[A-Z]\w*\.|(?:torch|nn|math|np)\.")
_RETURNS_VARIABLES = r"\breturn [\w., ]+(?:#|$)"
# A search costs as much as the scope has names, so only the first few findings get one.
_MAX_SEARCHES = 20

_MESSAGE = Text("`{name}` does not exist in {where}", "{where}中不存在 `{name}`")
_FILE = Text("this file", "本文件")
_MEANT = Text("Did you mean `{name}`?", "是否想写 `{name}`？")
_HELP = Text(
    "Use the name that the code uses, or delete the note.", "请改用代码中的名字，或删去这条注释。"
)


def check(context: Context) -> Iterator[Problem]:
    searches = 0
    for note in context.document.tagged_notes:
        for name, span in dict.fromkeys(_names_from_code(note)):
            scope, statement = note.scope, note.statement
            if statement and name in statement.syntax.assigns:
                continue  # The usual case, and far cheaper than listing the scope's names.
            if _CLASS_MEMBER.match(name) or context.names.exists(name, scope):
                continue
            if name in context.document.legend or _is_label(Mention(name, span), note, context):
                continue
            searches += 1
            label = f"`{scope.qualified_name}`"
            where = Text(label, f"{label} ") if scope.header else _FILE
            meant = nearest(name, scope.bound_names) if searches <= _MAX_SEARCHES else None
            advice = _MEANT.format(name=meant) if meant else _HELP
            yield Problem(note.range(span), _MESSAGE.format(name=name, where=where), advice, note)


def _names_from_code(note: Note) -> Iterator[Mention]:
    for subject in note.subjects:
        if is_certain_subject(subject, note.text, note.layer, note.claims):
            yield subject
    yield from (tie.variable for tie in note.ties if is_certain_tie(tie, note.text, note.layer))
    if note.layer is Layer.DATAFLOW:
        yield from quoted_tensors(note.text)


def _is_label(mention: Mention, note: Note, context: Context) -> bool:
    if not any(claim.target_span == mention.span for claim in note.claims):
        return False
    statement = note.statement
    is_nameless = (
        statement is not None
        and statement.kind == "return"
        and not re.search(_RETURNS_VARIABLES, context.document.line_text(statement.line))
    )
    exists = partial(context.names.exists, scope=note.scope)
    return is_label(mention, note.text, exists, is_nameless)


RULE = Rule(
    code="AL402",
    name="unknown-name",
    summary="A note's subject, or a name that it ties a symbol to, does not exist in its scope.",
    doc="""
    This is what a rename leaves behind. The subject is the tensor of a claim (`q.shape=…`), or
    a name that opens the note and is plainly code (`q_proj 把…`). A tie is `θ对应inv_freq`; in
    looser wording (`θ 即 inv_freq`, `θ=inv_freq`) the name must be plainly code, and no size such
    as `seq_len`. The `x` of `dtype=x.dtype` must exist too.

    A label before a shape need not be a variable: a symbol (`W: (D, D)`, `h_t` for `h`), or any
    word on a `return` that has no variable to name. `name.shape=…` always means a variable.

    A name exists if the function or one around it uses the name, if the class has such an
    attribute, or if the file defines or imports it. A variable of another function does not
    count. Cross-references (`见 MLP.forward`) and names in the middle of a sentence pass, as
    does `self.anything` in a class whose base is defined in another file.
    """,
    bad="""
    def project(hidden):
        query = q_proj(hidden)
        # 【数据流层】 q.shape=(B, S, D) | dtype=torch.float32
        return query
    """,
    good="""
    def project(hidden):
        query = q_proj(hidden)
        # 【数据流层】 query.shape=(B, S, D) | dtype=torch.float32
        return query
    """,
    check=check,
)
