from __future__ import annotations

from annolint.rules.base import Rule

RULE = Rule(
    code="AL602",
    name="unproved-claim",
    summary="With `verify --strict`: a tagged claim that the runs do not prove.",
    doc="""
    The claim was not reached, has an axis that nothing gives a size, or has two names that always
    had the same size, so that a swap would go unseen. The finding says which, and what to add: a
    legend entry, or a run at other sizes. Plain comments are exempt.
    """,
    bad="""
    batch, length = 4, 4
    x = torch.zeros(batch, length)
    # 【数据流层】 x.shape=(batch, length) | dtype=torch.float32
    """,
    good="""
    batch, length = 2, 5
    x = torch.zeros(batch, length)
    # 【数据流层】 x.shape=(batch, length) | dtype=torch.float32
    """,
)
