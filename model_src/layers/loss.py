"""The language-model loss."""

from torch import Tensor
from torch.nn import functional as F

IGNORE = -100


def shift_left(x: Tensor, steps: int, fill: int) -> Tensor:
    """Move (batch, length) left by `steps`, keeping its shape."""
    return F.pad(x, (0, steps), value=fill)[:, steps:]


def next_token_loss(
    logits: Tensor, labels: Tensor, attention_mask: Tensor | None = None, ahead: int = 1
) -> Tensor:
    """Mean cross-entropy of each position against the label `ahead` places later."""
    targets = shift_left(labels, ahead, IGNORE)
    if attention_mask is not None:
        real = attention_mask.bool()[:, -labels.shape[1] :]
        targets = targets.masked_fill(~(real & shift_left(real, ahead, False)), IGNORE)
    flat = logits.flatten(0, 1).float()
    total = F.cross_entropy(flat, targets.flatten(), ignore_index=IGNORE, reduction="sum")
    return total / (targets != IGNORE).sum().clamp(min=1)
