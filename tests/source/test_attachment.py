import textwrap

import pytest

from annolint.source.limits import MAX_NOTE_LINES
from annolint.source.reader import read_document

CLAIM = "shape=(B, D) | dtype=torch.float32"


def read(source, placement="auto"):
    return read_document(textwrap.dedent(source).lstrip("\n").encode(), "m.py", placement)


def attached(source, placement="auto"):
    notes = read(source, placement).notes
    return {note.line: note.statement and note.statement.line for note in notes}


def test_continuations_end_at_a_tag_a_blank_line_or_a_directive():
    notes = read("""
        y = 1
        # 【工程层】 一
        # 二
        # 【算法层】 三  # noqa: E501
        # type: ignore
        # 四

        # 五
        """).notes
    assert [note.text for note in notes] == ["一\n二", "三", "四", "五"]


def test_a_trailing_note_continues_only_in_its_own_column():
    notes = read("y = 1  # 【工程层】 一\n       # 二\n# 三\nz = 2\n").notes
    assert [note.text for note in notes] == ["一\n二", "三"]


def test_a_claim_after_a_directive_is_kept():
    (note,) = read("y = f()  # type: ignore  # (B, T)\n").notes
    assert note.claims[0].shape.dims == ("B", "T")
    assert note.range(note.claims[0].span) == (1, 28, 1, 34)


SOURCE = f"""
    class A:
        '''Doc.'''
        # 【结构层】 一个模块
        @decorated
        def f(self, x):
            # 【数据流层】 x.{CLAIM}
            # 【工程层】 开头
            a = g(
                x,  # inside
            )
            # 【工程层】 中间
            for h in a:
                # 【数据流层】 h.{CLAIM}
                b = 1
            return b  # 【工程层】 行尾
    """


def test_each_direction():
    assert attached(SOURCE, "below") == {3: 1, 6: 5, 7: 5, 9: 8, 11: 8, 13: 12, 15: 15}
    assert attached(SOURCE, "above") == {3: 1, 6: 5, 7: 8, 9: 8, 11: 12, 13: 12, 15: 15}


@pytest.mark.parametrize(("subject", "placement"), [("a", "below"), ("b", "above"), ("x", "below")])
def test_auto_votes_by_subject(subject, placement):
    assert read(f"a = x\n# 【数据流层】 {subject}.{CLAIM}\nb = x\n").placement == placement


def test_one_direction_holds_for_the_whole_file():
    source = "a = x\n" + "".join(
        f"# 【数据流层】 {subject}.{CLAIM}\n{target} = x\n"
        for subject, target in ("bb", "cc", "cd")
    )
    assert attached(source) == {2: 3, 4: 5, 6: 7}


def test_plain_comments_vote_apart_from_the_setting():
    assert attached("a = x\n# (B, D)\nb = x\n", "below") == {2: 3}
    assert attached("a = x\n# a: (B, D)\nb = x\n# (B, D)\nc = x\n", "above") == {2: 1, 4: 3}


def test_indentation_tells_a_block_from_its_last_statement():
    source = "for h in x:\n    y = h\n    # 【工程层】 里面\n# 【工程层】 外面\nz = y\n"
    assert attached(source) == {3: 2, 4: 1}


def test_a_note_ends_at_its_line_limit():
    first, *rest = read("y = 1\n# 【工程层】 一\n" + "# 二\n" * MAX_NOTE_LINES).notes
    assert (len(first.comments), [note.layer for note in rest]) == (MAX_NOTE_LINES, [None])
