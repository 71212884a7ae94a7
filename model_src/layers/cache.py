"""State that a model keeps between decoding steps."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

State = TypeVar("State")


@dataclass
class Cache(Generic[State]):
    """One state a layer. The model's forward adds to `length` after its last layer."""

    layers: list[State]
    length: int = 0


class SequenceBuffer:
    """A tensor of any rank that grows along its second-last axis."""

    def __init__(self) -> None:
        self.storage: Tensor | None = None
        self.length = 0

    def append(self, new: Tensor) -> Tensor:
        """Store `new`, and return a view of everything stored."""
        start, end = self.length, self.length + new.shape[-2]
        old = new[..., :0, :] if self.storage is None else self.storage
        if old.shape[:-2] != new.shape[:-2]:
            raise ValueError(f"the cache holds a batch of {len(old)}, not {len(new)}")
        if self.storage is None or end > old.shape[-2]:
            self.storage = new.new_empty(*new.shape[:-2], end + end // 2, new.shape[-1])
            self.storage[..., :start, :] = old[..., :start, :]
        self.storage[..., start:end, :] = new
        self.length = end
        return self.storage[..., :end, :]
