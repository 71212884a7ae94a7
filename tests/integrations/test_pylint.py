from annolint.integrations.pylint_checker import message_id
from annolint.rules import all_rules

BARE = "class A:\n    # 【结构层】 残差块\n    def forward(self, x):\n" + "        y = x\n" * 4
STALE = "def f(h):\n    y = h\n    # 【数据流层】 x.shape=(B, D) | dtype=model\n"


def ids(messages):
    return sorted(message["message-id"] for message in messages)


def test_ids_are_distinct():
    assert len({message_id(rule.code) for rule in all_rules()}) == len(all_rules())


def test_in_parallel(write, pylint):
    write("a.py", BARE)
    write("b.py", STALE)
    assert ids(pylint("-j2", "a.py", "b.py")) == ["C9001", "C9002"]


def test_from_stdin_ignores_the_disk(write, pylint):
    write("a.py", BARE)
    assert ids(pylint("--from-stdin", "a.py", stdin=STALE.encode())) == ["C9002"]


def test_our_settings_and_pylints_disable(write, pylint):
    write("annolint.toml", "min-density = 10\nexclude = ['c.py']")
    write("a.py", BARE)
    write("b.py", STALE.replace("    y = h", "    # pylint: disable=unknown-name\n    y = h"))
    write("c.py", STALE)
    write("d.py", STALE)
    assert [message["path"] for message in pylint("a.py", "b.py", "c.py", "d.py")] == ["d.py"]
    assert pylint("--disable=C9002", "d.py") == []


def test_broken_settings_are_a_message_and_no_crash(write, pylint):
    write("annolint.toml", "place_ment = 1")
    write("a.py", BARE)
    (message,) = pylint("a.py")
    assert (message["message-id"], "placement" in message["message"]) == ("F9000", True)
