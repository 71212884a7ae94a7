from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from annolint.context import Context
from annolint.language import Text
from annolint.notes.claims import is_wildcard
from annolint.rules.base import Problem, Rule
from annolint.source.document import Note

_MAX_COPIES_IN_FUNCTION = 3
_MAX_COPIES_IN_FILE = 8

# Words that name the kind of thing a note should say, and so say nothing by themselves.
_FILLER = re.compile(
    r"[a-z]+|数据流|数据类型|数据|结构|算法|工程|形状|维度|类型|精度|设备|张量|输入|输出|公式|说明|注释|描述"
    r"|模块|代码|实现|细节|逻辑|内容|信息|变化|定义|计算|处理|操作|步骤|结果|初始化|返回|优化|相关|如下|如上"
    r"|这里|此处|这一行|这行|本行|该行|进行|执行|一些|一下|一个|这是|[的和与及层了是]"
)
_FILLER_WORDS = {
    "shape", "shapes", "dtype", "device", "tensor", "tensors", "size", "dim", "dims", "input",
    "output", "formula", "note", "comment", "description", "text", "here", "this", "the", "and",
    "of", "is", "a", "structure", "dataflow", "data", "flow", "algorithm", "engineering", "code",
    "foo", "bar", "baz", "test", "none", "na", "n", "ok", "requires", "grad", "torch", "ditto",
    "asdf", "qwer", "abc", "blah", "stuff", "something",
}  # fmt: skip
_PLACEHOLDER = re.compile(
    r"^\W*(?:(?:todo|tbd|fixme|wip|xxx+|placeholder)(?![a-z_])"
    r"(?:.{0,12}$|.{0,20}(?:补|填写|注释|说明|解释|fill|explain|descri|document))|lorem ipsum"
    r"|(?:此处|这里)?(?:省略|略去|从略|不再?赘述)\W*$|[详参]?见(?:论文|文档|原文|源码|上文|下文)\W*$"
    r"|(?:无|没有|暂无|无需)(?:特殊|特别|额外|其他)?的?(?:说明|注释|注意事项|考虑|解释)\W*$"
    r"|(?:略|无|暂无|同上|见上|见下|见代码|省略|占位符?|待定|待写|测试|待填写?)\W*$"
    r"|(?:在此|请在此|此处|这里)处?(?:填写|补充|添加(?:注释|说明|描述)))"
    r"|(?:待补充|待完善|(?:以后|稍后|后续|回头)再?(?:补充|补|写))\W*$"
    r"|(?:shape|dtype)\s?[=:：]\s?(?:\?+|？+|xxx+|todo|tbd|<\w+>)",
    re.MULTILINE,
)
_THINKING = re.compile(
    r"(?:^|[，。；！？,;!?…]\s?)(?:等等[，,！!…]|不对[，,！!…吧]|嗯+[，,。…]|哦[，,不对]|呃[，,…]"
    r"|让我(?!们)|让我们(?:想想|再想|重新|检查一下)|我(?:想想|再想|觉得|猜|不太?确定|搞错|算错|好像|记得))"
    r"|(?:^|[.?!] )(?:(?:but |oh |no,? )?wait[,.!]|hmm+|let me |i think |i'm not sure|actually, no)"
    r"|[?？]\s?(?:不[，,]|哦|算了)|[?？]{3}",
    re.MULTILINE,
)
_PASTED = re.compile(
    r"^(?:好的[，,！!]|当然[可！!]|以下是(?:一个|为你|为您|修改后|完整|详细|添加了?注释)|(?:sure|certainly)[,!]"
    r"|here(?: is|'s) (?:the|a|an) (?:updated|complete|annotated|revised|code)|#{2,6} |```)"
    r"|希望.{0,12}(?:有所?帮助|帮到)|作为(?:一个|一名)?\s?(?:ai|人工智能|语言模型)\s?(?:助手|语言模型|[，,]我)"
    r"|as an ai\b|hope this helps|如果[你您]还有|欢迎(?:关注|点赞|转载)|点赞.{0,2}收藏|版权声明|原文链接[:：]"
    r"|本文(?:将|主要|为)|\[citation:\d|\[\^\d+\^\]",
    re.MULTILINE,
)
_LATER_TODO = re.compile(r"\n(?:todo|tbd|fixme|xxx)(?![a-z_]).*")
_EQUALS = frozenset("=＝≈")
_CALL = re.compile(r"\w\.\w+\(")

_SAYS_NOTHING = Text("the note says nothing about this code", "这条注释没有说明任何内容")
_KINDS = (
    (_PLACEHOLDER, Text("the note is a placeholder", "这条注释只是占位符")),
    (_THINKING, Text("the note holds leftover thinking aloud", "注释里残留着思考过程")),
    (_PASTED, Text("the note is prose pasted from elsewhere", "这条注释是从别处粘贴来的文字")),
)
_COPIED = Text(
    "the note repeats line {line} word for word, on other code",
    "这条注释与第 {line} 行一字不差，所注释的代码却不同",
)
_HELP = Text(
    "Say what the line cannot say for itself, or delete the note.",
    "请写出代码本身没有表达的信息，或删去这条注释。",
)


def check(context: Context) -> Iterator[Problem]:
    copies: dict[str, list[Note]] = defaultdict(list)
    for note in context.document.tagged_notes:
        if message := _emptiness(note):
            yield Problem(note.range(), message, _HELP, note)
        elif _copies_code(note, context):
            yield Problem(note.range(), _SAYS_NOTHING, _HELP, note)
        elif note.statement and not note.claims:
            copies[note.text].append(note)
    for notes in copies.values():
        for note in _padding(notes, context):
            yield Problem(note.range(), _COPIED.format(line=notes[0].line), _HELP, note)


def _emptiness(note: Note) -> Text | None:
    # A `# TODO` under a note joins it, and does not make it a placeholder.
    text = _LATER_TODO.sub("", note.text.lower())
    for pattern, message in _KINDS:
        if pattern.search(text):
            return message
    rest = _FILLER.sub(lambda m: m[0] * (m[0].isascii() and m[0] not in _FILLER_WORDS), text)
    letters = set(filter(str.isalpha, rest))
    is_formula = not _EQUALS.isdisjoint(text) and any(map(str.isdigit, text))
    return None if len(letters) > 1 or is_formula or _claims_something(note) else _SAYS_NOTHING


def _claims_something(note: Note) -> bool:
    """Not so for a template that was never filled in: `shape=(...), dtype=...`."""
    return any(
        claim.dtype or claim.shape is None or not all(map(is_wildcard, claim.shape.dims or "1"))
        for claim in note.claims
    )


def _copies_code(note: Note, context: Context) -> bool:
    """A formula may happen to match its line; a call through `self` or a library is code."""
    if note.statement is None or not _CALL.search(note.text):
        return False
    return note.text == context.document.line_text(note.statement.line).partition("#")[0].strip()


def _padding(notes: Sequence[Note], context: Context) -> Sequence[Note]:
    """All but the first of a note that is stamped on many different statements."""
    if len(notes) <= _MAX_COPIES_IN_FUNCTION:
        return ()
    code_by_scope = defaultdict(set)
    for note in notes:
        assert note.statement is not None
        code_by_scope[note.scope].add(context.document.code(note.statement).strip())
    crowded = max(map(len, code_by_scope.values())) > _MAX_COPIES_IN_FUNCTION
    widespread = len(set().union(*code_by_scope.values())) > _MAX_COPIES_IN_FILE
    return notes[1:] if crowded or widespread else ()


RULE = Rule(
    code="AL103",
    name="empty-note",
    summary="A note is filler, a placeholder, pasted prose or leftover thinking aloud.",
    doc=f"""
    A density threshold invites padding, and padding teaches readers to skip notes. This rule
    reports notes made only of words such as `shape dtype` or `初始化`; placeholders (`TODO`,
    `待补充`, `同上`); the framing of a chat reply or a blog post; thinking aloud (`等等，不对`);
    and one sentence stamped on more than {_MAX_COPIES_IN_FUNCTION} different statements of a
    function, or {_MAX_COPIES_IN_FILE} of a file. Shape claims may repeat.

    It cannot tell whether a fluent sentence is useful.
    """,
    bad="""
    q = q_proj(x)
    # 【数据流层】 shape dtype
    """,
    good="""
    q = q_proj(x)
    # 【数据流层】 q.shape=(B, S, D) | dtype=torch.float32
    """,
    check=check,
)
