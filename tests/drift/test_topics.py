"""What a note says in words, held against what the code lost or gained."""

import pytest

from annolint.drift.topics import all_topics
from tests.drift.edit_sets import stale_notes

MODEL = """\
class Net:
    # 【结构层】 {summary}
    def __init__(self):
        self.down = nn.Conv2d(4, 4, 3, stride=2)
        self.scale = nn.Parameter(torch.ones(4))
        self.out = nn.Linear(4, 4, bias=False)

    @torch.no_grad()
    def forward(self, x):
        h = x.float()
        h = x + self.down(h) * self.scale
        return self.out(h)
"""


@pytest.mark.parametrize(
    ("summary", "was", "now", "is_stale"),
    [
        ("用卷积下采样", "nn.Conv2d(4, 4, 3, stride=2)", "nn.AvgPool2d(2)", True),
        ("把边长减半", "nn.Conv2d(4, 4, 3, stride=2)", "nn.AvgPool2d(2)", False),
        ("也可以用卷积下采样", "nn.Conv2d(4, 4, 3, stride=2)", "nn.AvgPool2d(2)", False),
        ("用 3×3 卷积下采样", "4, 4, 3,", "4, 4, 5,", True),
        ("缩放系数是可学习的", "nn.Parameter(torch.ones(4))", "torch.ones(4)", True),
        ("全程不记录梯度", "    @torch.no_grad()\n", "", True),
        ("全程不记录梯度", "no_grad", "inference_mode", False),
        ("不截断梯度", "x.float()", "x.float().detach()", True),
        ("在单精度下计算", "x.float()", "x", True),
        ("在单精度下计算", "x.float()", "x.to(torch.float32)", False),
        ("输出层没有偏置", ", bias=False", "", True),
        ("返回未归一化的分数", "self.out(h)", "self.out(h).log_softmax(-1)", True),
        ("带一条残差连接", "x + self.down", "self.down", True),
        ("带一条残差连接", "x + self.down", "x + 0.5 * self.down", False),
        ("不做丢弃", "        return", "        h = F.dropout(h)\n        return", True),
        ("推理时不做丢弃", "        return", "        h = F.dropout(h)\n        return", False),
        ("out 是普通的一层", "nn.Linear(4, 4, bias=False)", "Adapter(4, 4, bias=False)", True),
    ],
)
def test_a_summary(summary, was, now, is_stale):
    old = MODEL.format(summary=summary)
    assert old.count(was) == 1
    assert stale_notes(old, old.replace(was, now), "below") == [summary] * is_stale


def test_a_topic_that_moves_to_another_step_or_a_helper_is_not_lost():
    old = MODEL.format(summary="在单精度下计算")
    bare = old.replace("x.float()", "x")
    assert stale_notes(old, bare.replace("self.down(h)", "self.down(h.float())")) == []
    helper = "def widen(t):\n    return t.contiguous().float()\n"
    assert stale_notes(old, helper + old.replace("x.float()", "widen(x)")) == []


def test_patterns_repeat_nothing_without_a_bound():
    patterns = [pattern for topic in all_topics() for pattern in topic]
    assert len(patterns) > 200
    assert [pattern for pattern in patterns if {"*", "+"} & set(pattern)] == []
