"""Whether a note asserts something of its code, or only supposes it or compares with it."""

from __future__ import annotations

import re
from typing import NamedTuple

from annolint.notes.model import Span

_REACH = 160
_SENTENCE_END = re.compile(r"[。；;！？]|\. ")
_CLAUSE_END = re.compile(r"[，：:（）]|, (?![\w.]+ ?=)")
_SUPPOSING = re.compile(
    r"例如|比如|举例|示例|例[：:]|如果|若(?!干)|假[设如定]|(?<![预建假])设(?![置计备为成定])|要是|即使|一旦|否则|也可|可[以选改]?[改换设用取]"
    r"|以前|之前是|原[来先本始版]|曾|旧版|早期|传统|经典|常见|通常|一般|论文|原文|官方|参考实现|其他|别的|有的|建议|推荐|试过"
    r"|\b(?:if|when|unless|suppose|say|e\.?g|example|paper|original(?:ly)?|previously|typical(?:ly)?"
    r"|usual(?:ly)?|try|could|can|other|some)\b",
    re.IGNORECASE | re.ASCII,
)
_DENYING = re.compile(
    r"不|非(?!线性|[负零常])|没有|无需|无须|未|勿|避免|省[去掉]|去掉|比(?![例率特])|[代顶]替|[取替]代|替换|[改换调][为成到用]|类似|像|相[当对]于|等价|区别"
    r"|(?<![相应适恰])当(?!前)|[如令]"
    r"|\b(?:not|no|never|instead|unlike|than|vs|versus|without|like|replac\w+|set|use|pass)\b",
    re.IGNORECASE | re.ASCII,
)
_DENIED_AFTER = re.compile(
    r"[ `)）]*(?:时(?!间)|的话|的?情[况形]|为例|则|会|相比|不同|那样|一样|的区别|(?:would|will|is not)\b)"
)
# Only a value that differs from the code needs these, so they are compiled on first use.
_OPTION_BEFORE = r"(?a)(?:[到至从]|支持|或者?|\b(?:from|or|supports?|needs?))[ `]*$"
_OPTION_AFTER = (
    r"[、/~～或] ?[0-9]|or\b|下(?![采标三一限界])|[太更也]|[可能](?!以?(?:防|避免|保证|确保)|学习|训练)"
    r"|的?(?:版本|变体|配置|设置|写法)|[^，。；,;]{0,24}(?:(?<!不)会|容易|导致|常见|\bbut\b)"
)
# Verdicts on an option are countless, so we list what is said of the value that the code has.
_DESCRIBES = (
    r"$|\W|[个维层组倍头步条块次种份位上处]|的[^，。；,;]{0,6}(?:$|[，。；,;（])|[是为]?(?:默认|为了)|[可能]?以?(?:防|避免|保证|确保)"
    r"|[以用使让即做沿按对与和加把将]|便于|方便|表示|代表|保[留持]|抑制|缓解|减少|节?省|随机|控制|决定|稳定|归一化|求|来自"
    r"|(?:to|so|as|for|by|in|here|because|since|and|heads|layers|is the|means|prevents?|avoids?"
    r"|keeps?|ensures?|guards?|matches|stabili[sz]es)\b"
)
_VALUE = r"[\w.]+ ?= ?[-+\w.]+"
_AND = r"[ `]*[，,、和且][ `]*"
_OTHER_VALUES = re.compile(rf"(?:{_AND}{_VALUE}){{0,6}}[ `]*", re.ASCII)
_EARLIER_VALUES = re.compile(rf"(?<![\w.])(?:{_VALUE}{_AND}){{1,6}}$", re.ASCII)
_PROPER_NOUN = re.compile(
    r"(?<![\w.])(?:transformers|[A-Za-z]*[A-Z][\w./-]+(?: [0-9][\w.]*)?|[0-9][0-9.x]*[bBmM]\b)"
    r"(?= ?(?:的|[中里则用取是为把在]|[使采]用|默认|模型|配置|版|[：:]|uses?\b|has\b|sets?\b))",
    re.ASCII,
)


class Setting(NamedTuple):
    """The words around something that a note says."""

    sentence: str
    """Before it, from the start of its sentence."""
    clause: str
    """Before it, from the start of its clause, less the values that are listed with it."""
    after: str

    @property
    def predicate(self) -> str:
        """What follows it and the values that are listed with it."""
        return _OTHER_VALUES.sub("", self.after, count=1)

    @property
    def is_weighed(self) -> bool:
        """Whether a value is judged as an option: `eps=1e-12 太小`, `bias=False 可省参数`."""
        predicate = self.predicate
        if re.search(_OPTION_BEFORE, self.clause) or re.match(_OPTION_AFTER, predicate):
            return True
        return not (self.clause.strip(" `") or re.match(_DESCRIBES, predicate))

    @property
    def is_asserted(self) -> bool:
        if _SUPPOSING.search(self.sentence) or _DENYING.search(self.clause):
            return False
        return not _DENIED_AFTER.match(self.predicate)

    @property
    def owners(self) -> list[str]:
        """Names of models or libraries that the sentence may be about: `LLaMA 用 eps=1e-5`."""
        here = max(self.sentence.rfind(word) for word in ("这里", "此处", "本实现", "here"))
        owners: list[str] = _PROPER_NOUN.findall(self.sentence[max(here, 0) :])
        # `默认对应 7B：…` speaks of this code.
        is_default = self.sentence.lstrip().startswith("默认") or "，默认" in self.sentence
        return [owner for owner in owners if not (is_default and owner[0].isdigit())]


def setting_of(text: str, span: Span) -> Setting:
    sentence = _SENTENCE_END.split(
        text[max(0, span.start - _REACH) : span.start].replace("e.g. ", "eg ")
    )[-1]
    sentence = sentence.replace("\n", "")
    head = _EARLIER_VALUES.sub("", sentence) if "=" in sentence else sentence
    return Setting(sentence, _CLAUSE_END.split(head)[-1], text[span.end : span.end + _REACH])
