import signal
from pathlib import Path

import pytest

BAD = "y = '\u2028'\n# 【工程层】 𝑥复用KV缓存\n"


def actions(client, line, only=None):
    at = {"line": line, "character": 0}
    return client.request(
        "textDocument/codeAction",
        textDocument=client.document,
        range={"start": at, "end": at},
        context={"diagnostics": [], "only": only},
    )


def edits(action):
    (changes,) = action["edit"]["changes"].values()
    ranges = (change["range"] for change in changes)
    return [
        (at["start"]["line"], at["start"]["character"], at["end"]["character"], change["newText"])
        for at, change in zip(ranges, changes, strict=True)
    ]


@pytest.mark.parametrize(("encoding", "column"), [("utf-16", 12), ("utf-32", 11), ("utf-8", 28)])
def test_columns_follow_the_agreed_encoding(encoding, column, connect):
    (diagnostic,) = connect(encoding).open("模型 a.py", BAD)
    assert (diagnostic["code"], diagnostic["range"]["start"]) == (
        "AL301",
        {"line": 1, "character": column},
    )


def test_findings_follow_edits_through_half_typed_code(connect):
    client = connect()
    assert client.open("a.py", "open('ran', 'w')\n") == []
    for half in ("def f(", "y = '''\n# 【", "y = f'{", "\ud800 = 1"):
        assert [found["code"] for found in client.change(half)] == ["AL001"]
        assert (actions(client, 0), client.ask("hover", 5, 5)) == ([], None)
    assert [found["code"] for found in client.change(BAD)] == ["AL301"]
    client.send("textDocument/didClose", textDocument=client.document)
    assert client.diagnostics() == []
    assert not Path("ran").exists()


def test_settings_are_followed_as_they_change(connect, write):
    client = connect()
    write("annolint.toml", "place_ment = 1")
    assert "did you mean `placement`" in client.open("a.py", BAD)[0]["message"]
    write("annolint.toml", "language = 'zh'")
    assert "规范译名" in client.change(BAD)[0]["message"]
    write("annolint.toml", "exclude = ['a.py']")
    assert client.change(BAD) == []


def test_quick_fixes(connect):
    client = connect()
    client.open("a.py", BAD + "z = 1\r\n# [算法层] 常量折叠\n")
    one, everything = actions(client, 1)
    assert edits(one) == [(1, 12, 16, "键值缓存")]
    assert edits(everything) == [(1, 0, 16, "# 【工程层】 𝑥复用键值缓存")]
    assert edits(actions(client, 3)[0]) == [(3, 2, 7, "【算法层】")]
    assert actions(client, 0, ["source.fixAll"]) == [everything]


def test_hover_explains_terms_in_comments_only(connect):
    client = connect()
    client.open("a.py", "y = f('RoPE',\n# 𝑥用 RoPE 编码\n")
    hover = client.ask("hover", 1, 6)
    assert hover["contents"]["value"].startswith("旋转位置编码")
    assert hover["range"]["start"] == {"line": 1, "character": 6}
    assert (client.ask("hover", 1, 5), client.ask("hover", 0, 8)) == (None, None)


def test_tag_completion(connect):
    client = connect()

    def complete(line, column):
        client.open("a.py", f"def f(:\n{line}")
        return [item["textEdit"] for item in client.ask("completion", 1, column)["items"]]

    assert len(complete("    #", 5)) == 4
    for typed in ("# sj", "#data", "# 【数"):
        assert [edit["newText"] for edit in complete(typed, len(typed))] == ["# 【数据流层】 "]
    assert complete("# 【】", 3)[0]["range"]["end"]["character"] == 4
    assert complete("y = '#", 6) == complete("# some text", 11) == []


def test_fixing_all_drops_no_character(connect):
    client = connect()
    client.open("a.py", "# coding: gbk\ny = '✅'  #【工程层】 复用\nz = 1  #【工程层】 复用\n")
    (action,) = actions(client, 0, ["source.fixAll"])
    assert edits(action) == [(2, 0, 16, "z = 1  # 【工程层】 复用")]


def test_ctrl_c_ends_the_server(connect):
    client = connect()
    client.open("a.py", BAD)
    client.process.send_signal(signal.SIGINT)
    assert client.process.wait(20) == -signal.SIGINT
