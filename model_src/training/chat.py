"""Replies and completions from a checkpoint, as streams of text."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from model_src.layers.config import require
from model_src.layers.generation import stream
from model_src.training.checkpoints import Snapshot
from model_src.training.tokenizer import Message


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7
    top_p: float = 0.9
    max_new_tokens: int = 256


def complete(snapshot: Snapshot, ids: list[int], sampling: Sampling) -> Iterator[str]:
    """What follows `ids`, up to the end mark or the end of the trained context."""
    # 【数据流层】 图例：S=len(ids)
    model, codec, context = snapshot.model, snapshot.codec, snapshot.progress.sequence_length
    require(len(ids) < context, f"the prompt has {len(ids)} tokens; the context holds {context}")
    # 【算法层】 不超出训练时的序列长度。可学习的位置编码在那之外没有训练过，旋转位置编码也没见过更远的距离。
    prompt = torch.tensor([ids], device=next(model.parameters()).device)
    # 【数据流层】 prompt.shape=(1, S) | dtype=torch.int64
    steps = stream(
        model,
        prompt,
        max_new_tokens=min(sampling.max_new_tokens, context - len(ids)),
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        eos_id=codec.end,
    )
    return codec.decode(int(token) for token in steps)
    # 【工程层】 一路都是生成器：调用方每要一段文字，模型才往下算，所以不必等整个回答写完就能显示。


class Conversation:
    # 【结构层】 多轮对话。模型自己没有记忆，所谓记得，只是每一轮都把此前的消息重新放进提示词。
    def __init__(self, snapshot: Snapshot, sampling: Sampling, system: str | None = None) -> None:
        self.snapshot, self.sampling = snapshot, sampling
        self.opening = [Message("system", system)] if system else []
        self.turns: list[Message] = []

    def reply(self, text: str) -> Iterator[str]:
        context = self.snapshot.progress.sequence_length
        room = context - min(self.sampling.max_new_tokens, context // 2)
        # 【算法层】 提示词和回答共用上下文长度，要给回答留出位置，最多留一半。
        turns = [*self.turns, Message("user", text)]
        while len(ids := self.snapshot.codec.prompt(self.opening + turns)) > room and turns[1:]:
            del turns[:2]
            # 【算法层】 放不下就忘掉最早的一问一答，系统消息始终保留。按词元从中间截断，会得到训练时从未见过的格式。
        answer = ""
        for piece in complete(self.snapshot, ids, self.sampling):
            answer += piece
            yield piece
        self.turns = [*turns, Message("assistant", answer)]
