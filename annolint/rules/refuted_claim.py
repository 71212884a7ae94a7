from __future__ import annotations

from annolint.rules.base import Rule

RULE = Rule(
    code="AL601",
    name="refuted-claim",
    summary="A run contradicts a shape, dtype, device or `requires_grad` in a comment.",
    doc="""
    Reported by `annolint verify` and `pytest --annolint`, for tagged notes and plain comments
    alike. One execution that disagrees is enough. The finding sets the claimed sizes against the
    actual ones; either the comment or the code is wrong.

    `verify --fix` rewrites the claim if just one correction fits what the runs saw. It never
    writes a run's literal sizes or device.
    """,
    bad="""
    batch, length, width = 2, 5, 8
    x = torch.zeros(batch, length, width).mT  # (batch, length, width)
    """,
    good="""
    batch, length, width = 2, 5, 8
    x = torch.zeros(batch, length, width).mT  # (batch, width, length)
    """,
    fixable=True,
)
