"""Is the checkpoint sound, and how well does it predict text it has not seen?"""

from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from model_src.layers.config import require
from model_src.training import corpus, runs, sources
from model_src.training.checkpoints import Snapshot
from model_src.training.recipe import Data
from model_src.training.storage import MANIFEST, check_seal, fingerprint
from model_src.training.tokenizer import Codec


@torch.no_grad()
def smoke_check(snapshot: Snapshot) -> None:
    # 【结构层】 冒烟检查：不问模型好不好，只问它是不是坏了。
    # 【数据流层】 图例：S=length，V=model.config.vocab_size
    model, length = snapshot.model, min(13, snapshot.progress.sequence_length)
    ids = torch.arange(length, device=next(model.parameters()).device).unsqueeze(0)
    # 【数据流层】 ids.shape=(1, S) | dtype=torch.int64
    whole = model(ids).logits
    # 【数据流层】 whole.shape=(1, S, V) | dtype=torch.float32
    require(bool(whole.isfinite().all()), "smoke check failed: the logits are not finite")
    cache = model.new_cache()
    stepwise = torch.cat([model(token, cache=cache).logits for token in ids.split(1, dim=1)], dim=1)
    # 【数据流层】 stepwise.shape=(1, S, V) | dtype=torch.float32
    require(
        bool((stepwise - whole).norm() <= 0.01 * whole.norm()),
        "smoke check failed: cached decoding disagrees with the full pass",
    )
    # 【算法层】 逐个词元送入时，后面的词元根本不存在。两种算法结果一致，既说明键值缓存没错，
    # 也说明整段计算时没有偷看后文；偷看的模型困惑度极低，却什么也写不出来。


def perplexity(loss: float) -> float:
    return float(torch.tensor(loss, dtype=torch.float64).exp())
    # 【算法层】 困惑度是平均损失的指数，相当于每一步在多少个同样可能的词元里猜：损失 5.3 是 exp(5.3)≈200 个。
    # 要先对全部词元平均，再取指数。它以词元为单位，分词器不同的两个模型不能直接比较。


def held_out_rows(checkpoint: Path, snapshot: Snapshot) -> list[Tensor] | None:
    """The rows that the checkpoint's run held out, while it still lies in that run's folder."""
    tokens = checkpoint.resolve().parent / runs.TOKENS
    if not (tokens / MANIFEST).is_file() or fingerprint(tokens) != snapshot.progress.data:
        return None
        # 【工程层】 旁边的数据若属于另一次训练，同样的编号可能是别的词元，算出的困惑度没有意义。
    check_seal(tokens, corpus.FILES)
    return corpus.Corpus(tokens).held_out


def rows_from(data: Data, snapshot: Snapshot, limit: int) -> list[Tensor]:
    codec, length = snapshot.codec, snapshot.progress.sequence_length
    found = (
        corpus.chat_rows(sources.conversations(data), codec, length)
        if sources.holds_conversations(data)
        else corpus.pack(sources.texts(data), codec, length)
    )
    # 【算法层】 与训练时同样处理：文本按行切开，每行开头的词元上文较少；对话只计助手的词元。两种困惑度不可互比。
    rows = list(islice((row for row in found if row is not None), limit))
    require(bool(rows), f"the data set {data.path} is empty, or has no token to predict")
    return rows


def opening(row: Tensor, codec: Codec) -> list[int]:
    """A prompt taken from a row: a conversation up to its first answer, or a few tokens of text."""
    ids: list[int] = row[:, 0].tolist()
    if codec.ids["assistant"] in ids:
        return ids[: ids.index(codec.ids["assistant"]) + 1]
    start = ids.index(codec.end) + 1 if codec.end in ids[:-8] else 0
    # 【算法层】 打包出来的行多半从某篇文档的中间开始，所以尽量跳到下一篇的开头。
    return ids[start : start + min(8, len(ids) // 2)]
