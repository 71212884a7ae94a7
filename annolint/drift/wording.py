"""What a note says, as far as drift needs to know."""

from __future__ import annotations

import re
import unicodedata

from annolint.glossary import Glossary
from annolint.glossary.lookup import apply_fixes
from annolint.notes.tags import Layer
from annolint.source.document import Note

WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PUNCTUATION = re.compile(r"[\s,、。;:`]")
_CLAIM_FILLER = re.compile(
    r"图例|记号|符号|约定|形状|维度|数据类型|类型|设备|张量|输入|输出|返回值?|结果|其中|分别|均|都|变为|[为是的和与]"
    r"|shape|dtype|device|input|output|returns?|[\W_]",
    re.IGNORECASE,
)
_JOINING = re.compile("拼|concat")
_PLACE = re.compile("[前后][面部]|最[前后]|在[前后]|之[前后]|开头|末尾|首位|[顺次]序")
_ORDER = re.compile(
    "(?<![优预事原])先|之[前后]|然后|最后(?!一)|[顺次]序|依次|[前后]置|末尾|还没|尚未|更新[前后]"
)
_DEFAULT = re.compile("默认|缺省|default", re.IGNORECASE)
_CHARACTERISED = re.compile(
    r"(?<![A-Za-z0-9_.])([A-Za-z0-9_]+)`? ?(?:[是已为都只不]|的每|在 ?[-0-9])"
)
_CONFINING = re.compile("(?<!不)[只仅](?:[作应]?用[在于]|[放加]在|对)")
_CLAUSE_END = re.compile(r"[,。;:!?()\n]")


def gist(text: str, glossary: Glossary) -> str:
    """The text less all that re-spacing, re-wrapping or `--fix` can change."""
    fixed = apply_fixes(text, glossary.find_wrong(text))
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", fixed)).rstrip(".")


def holds_only_claims(note: Note) -> bool:
    """Whether `verify` judges all that the note says, or it only names axes."""
    spans = [stated.span for stated in note.claims] + [entry.span for entry in note.legend]
    if not (note.legend or (note.layer is Layer.DATAFLOW and spans)):
        return False
    rest = list(note.text)
    for start, end in spans:
        rest[start:end] = " " * (end - start)
    return not _CLAIM_FILLER.sub("", "".join(rest))


def fold(word: str) -> str:
    """`LayerNorm` and `layer_norm` are one word."""
    return re.sub(r"[-_ ]", "", word.lower())


def words(text: str, glossary: Glossary) -> set[str]:
    """The folded words of a note, and the English for its Chinese terms."""
    found = set(WORD.findall(unicodedata.normalize("NFKC", text)))
    for mention in glossary.find_mentions(text):
        found.update((mention.term.en, mention.term.abbreviation or ""))
    return {fold(word) for word in found} - {""}


def places_pieces(text: str) -> bool:
    """Whether a note says where a piece goes in a concatenation: `拼在最前面`."""
    return any(_JOINING.search(clause) and _PLACE.search(clause) for clause in clauses(text))


def speaks_of_order(text: str) -> bool:
    return _ORDER.search(text) is not None


def speaks_of_default(text: str) -> bool:
    return _DEFAULT.search(text) is not None


def characterises(text: str, name: str) -> bool:
    """Whether a note says what a variable is like (`mask 已除以概率`), and does not just use it."""
    return name in _CHARACTERISED.findall(text)


def confines(text: str) -> bool:
    """Whether a note says that something is used in one place only: `只用在注意力权重上`."""
    return _CONFINING.search(text) is not None


def clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(unicodedata.normalize("NFKC", text))
