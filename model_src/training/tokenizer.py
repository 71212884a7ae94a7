"""Text to token ids and back, and the chat template."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.layers.loss import IGNORE
from model_src.training.recipe import Marks, Vocabulary

ROLES = ("system", "user", "assistant")
TRAINING_TEXTS = 200_000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Message(NamedTuple):
    role: str
    content: str


class Codec:
    # 【结构层】 分词器加上对话模板。模型只认识编号，换一个分词器，同一个编号就成了别的意思，
    # 所以每个检查点都带着自己的分词器。
    def __init__(self, tokenizer: Tokenizer, marks: Marks) -> None:
        self.tokenizer, self.marks = tokenizer, marks
        tokenizer.add_special_tokens(list(marks.model_dump().values()))
        # 【结构层】 特殊词元各占一个编号，不会被拆开。四个都在预训练之前加入，微调时就不必再扩大嵌入表。
        tokenizer.encode_special_tokens = True
        # 【工程层】 正文里恰好写着某个特殊词元时，把它当作普通文字切分。否则用户打几个字，就能伪造出助手的发言。
        tokenizer.no_truncation()
        tokenizer.no_padding()
        # 【工程层】 现成的分词器文件可能自带截断和填充的设置，不关掉，长文档的后半部分会被默默丢弃。
        vocabulary = tokenizer.get_vocab()
        self.ids: dict[str, int] = {role: vocabulary[mark] for role, mark in marks}
        self.end = self.ids["end"]
        self.size: int = max(vocabulary.values()) + 1

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            found = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
            # 【工程层】 特殊词元由我们自己放置，不让分词器按它原来那个模型的习惯添加。
        except (TypeError, UnicodeError):
            raise ModelError("the text is not valid UTF-8; check the terminal's encoding") from None
        return [encoding.ids for encoding in found]

    def render(self, messages: Sequence[Message]) -> tuple[list[int], list[int]]:
        """The token ids of a conversation, and labels that cover the assistant's part alone."""
        # 【结构层】 对话模板：每条消息排成“角色词元、正文、结束词元”，首尾相接。
        # 对模型来说，对话只是一种格式固定的文本。
        ids: list[int] = []
        labels: list[int] = []
        contents = self.encode([message.content for message in messages])
        # 【工程层】 各条消息分别切分，再拼接编号。若先拼成一个字符串，事后还得去找哪些词元属于回答。
        for message, content in zip(messages, contents, strict=True):
            body = [*content, self.end]
            # 【算法层】 回答末尾的结束词元也要学，否则模型永远不知道该在哪里停下。
            ids += [self.ids[message.role], *body]
            labels += [IGNORE, *(body if message.role == "assistant" else [IGNORE] * len(body))]
            # 【算法层】 只对助手说的话计算损失。提问仍在输入里，回答通过注意力读到它，只是模型不必学着写出提问。
        return ids, labels

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        return [*self.render(messages)[0], self.ids["assistant"]]
        # 【算法层】 以助手的角色词元结尾，接着写下去就是回答。它与训练时的排法逐个词元相同，因为用的是同一个函数。

    def decode(self, ids: Iterable[int]) -> Iterator[str]:
        """Yield text as soon as it is whole."""
        stream = decoders.DecodeStream(skip_special_tokens=True)
        # 【工程层】 一个汉字在 UTF-8 里通常占三个字节，可能分属几个词元。逐个词元单独解码会得到乱码，要等字节凑齐。
        for token in ids:
            if piece := stream.step(self.tokenizer, token):
                yield _CONTROL.sub("", piece)
                # 【工程层】 模型能写出任何字节，包括终端会当作命令的控制字符，所以先滤掉。


def make_codec(settings: Vocabulary, texts: Iterable[str]) -> Codec:
    """Load the named tokenizer, or else train one on the first of `texts`."""
    if settings.name is not None:
        return Codec(load_tokenizer(settings.name), settings.marks)
    tokenizer = Tokenizer(models.BPE())
    # 【算法层】 字节对编码（BPE）：反复把最常相邻的两个词元合成一个新词元，直到词表填满或无可合并。
    # 常见的词于是只占一个词元，罕见的词拆成几段。
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    # 【算法层】 先按空格、标点和字符的类别粗切，合并只在每一段之内进行，一个词元于是不会横跨两个英文单词。
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=settings.vocab_size,
        special_tokens=list(settings.marks.model_dump().values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # 【算法层】 从全部 256 个字节起步，而不只是语料里出现过的那些，任何文字于是都能表示，不存在“未知词元”。
    tokenizer.train_from_iterator(islice(texts, TRAINING_TEXTS), trainer)
    return Codec(tokenizer, settings.marks)


def load_tokenizer(name: str) -> Tokenizer:
    """From a tokenizer.json, a folder that holds one, or the Hub."""
    path = Path(name).expanduser()
    file = path / "tokenizer.json" if path.is_dir() else path
    local = path.exists() or path.suffix == ".json" or path.is_absolute()
    require(not local or file.is_file(), f"there is no tokenizer file {file}")
    try:
        return Tokenizer.from_file(str(file)) if local else Tokenizer.from_pretrained(name)
    # The tokenizers library raises a bare Exception.
    except Exception as error:
        raise ModelError(f"cannot load the tokenizer {name}: {error}") from error
