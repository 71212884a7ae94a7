"""Reading data, the tokenizer, the chat template and packing."""

import gzip
import json
import socket

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from tokenizers import Tokenizer

from model_src.errors import ModelError
from model_src.layers.loss import IGNORE
from model_src.training import corpus, sources
from model_src.training.recipe import Data, Marks, Vocabulary
from model_src.training.tokenizer import Codec, Message, make_codec

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
TEXTS = ["第一篇，有标点。", "second one"]
LINES = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in TEXTS)
CODEC = make_codec(Vocabulary(vocab_size=280), TEXTS * 3)
PRINTABLE = st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufffd"))


def read(path, **options):
    return list(sources.texts(Data(path=str(path), **options)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a [1].txt", "\n\n".join(TEXTS)),
        ("a.JSONL", LINES),
        ("a.json", json.dumps([{"text": text} for text in [*TEXTS, None, " "]], indent=1)),
        ("a.csv", "\n".join(["text", *TEXTS])),
    ],
    ids=["txt", "jsonl", "json", "csv"],
)
def test_files_as_people_save_them(tmp_path, name, content, encoding, newline):
    (tmp_path / name).write_text(content, encoding=encoding, newline=newline)
    assert read(tmp_path / name) == TEXTS


def test_gzip_paragraphs_and_max_rows(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(LINES.encode()))
    (tmp_path / "a.md").write_bytes(b"one\r\ntwo\r\n\r\nthree")
    assert read(tmp_path / "a.jsonl.gz", max_rows=1) == TEXTS[:1]
    assert read(tmp_path / "a.md", sample_by="paragraph") == ["one\ntwo", "three"]


def test_a_folder_laid_out_like_a_hub_data_set(tmp_path):
    for split, text in zip(("train", "test"), TEXTS, strict=True):
        parquet.write_table(pa.table({"body": [text]}), tmp_path / f"{split}.parquet")
    files = "[{split: train, path: train.parquet}, {split: test, path: test.parquet}]"
    card = f"---\nconfigs:\n- config_name: sample\n  data_files: {files}\n---\n"
    (tmp_path / "README.md").write_text(card)
    assert read(tmp_path, name="sample", column="body") == TEXTS[:1]
    assert read(tmp_path, name="sample", column="body", split="test") == TEXTS[1:]


def write_files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps({"text": name}) if "json" in name else name, "utf-8")


def test_a_folder_is_read_whole(tmp_path):
    names = ["a.md", "b.jsonl", "卷一/latest.txt"]
    write_files(tmp_path, *names, "README.md", ".git/c.txt", "cover.png")
    (tmp_path / "empty.txt").touch()
    assert read(tmp_path) == names
    (tmp_path / "gbk.txt").write_bytes("中文内容".encode("gbk"))
    with pytest.raises(ModelError, match=r"gbk\.txt is not UTF-8"):
        read(tmp_path)


def test_a_folder_loses_no_file_and_leaks_no_split(tmp_path):
    write_files(tmp_path, "my_train.txt", "dev/1.txt", "test-01.txt")
    assert (read(tmp_path), read(tmp_path, split="validation")) == (["my_train.txt"], ["dev/1.txt"])
    write_files(tmp_path, "chapter.txt")
    with pytest.raises(ModelError, match=r"named like a split and .*chapter\.txt is not"):
        read(tmp_path)
    assert read(tmp_path / "*.txt") == ["chapter.txt", "my_train.txt", "test-01.txt"]


def test_text_that_looks_like_another_type_stays_text(tmp_path):
    (tmp_path / "a.csv").write_text("text\nNA\nnull\n007\nword")
    (tmp_path / "a.jsonl").write_text(
        '{"text": "2024-01-01", "id": 1}\n{"text": "2024-01-02", "id": "b"}'
    )
    assert read(tmp_path / "a.csv") == ["NA", "null", "007", "word"]
    assert read(tmp_path / "a.jsonl", sample_by="paragraph") == ["2024-01-01", "2024-01-02"]


@quick
@given(st.lists(PRINTABLE.map("a{}".format), max_size=4), st.booleans(), st.sampled_from([None, 1]))
def test_json_is_read_however_it_is_laid_out(tmp_path_factory, texts, array, indent):
    records = [{"text": text} for text in texts]
    values = [
        json.dumps(v, indent=indent, ensure_ascii=False) for v in ([records] if array else records)
    ]
    path = tmp_path_factory.getbasetemp() / "layout.json"
    path.write_text("\n" + "\n\n".join(values), encoding="utf-8-sig", newline="\r\n")
    assert read(path) == texts


CHAT = [Message("system", "s"), Message("user", "q\n\ni"), Message("assistant", "a")]
TURNS = [message._asdict() for message in CHAT]


@pytest.mark.parametrize(
    "record",
    [
        TURNS,
        {"messages": TURNS, "system": "other"},
        {"conversation": TURNS[1:], "system": "s"},
        {"messages": [t | {"content": [{"type": "text", "text": t["content"]}]} for t in TURNS]},
        {
            "conversations": [
                {"from": role, "value": message.content}
                for role, message in zip(("system", "human", "gpt"), CHAT, strict=True)
            ]
        },
        {"system": "s", "instruction": "q", "input": "i", "output": "a"},
        {"system": "s", "prompt": "q\n\ni", "completion": "a"},
        {"prompt": TURNS[:2], "completion": TURNS[2:]},
        {"system": "s", "question": "q", "context": "i", "answer": "a"},
    ],
)
def test_conversations_in_the_usual_layouts(tmp_path, record):
    (tmp_path / "a.jsonl").write_text(2 * f"{json.dumps(record)}\n")
    (tmp_path / "b.json").write_text(json.dumps([record], indent=1))
    data = Data(path=str(tmp_path))
    assert sources.holds_conversations(data)
    assert list(sources.conversations(data)) == [CHAT] * 3


def test_history_comes_before_the_question(tmp_path):
    record = {"instruction": "c", "input": "", "output": "d", "history": [["a", "b"]]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    (found,) = sources.conversations(Data(path=str(tmp_path)))
    assert found == list(zip(["user", "assistant"] * 2, "abcd", strict=True))


def test_a_hub_name_is_streamed(monkeypatch):
    calls = []
    monkeypatch.setattr(
        sources, "load_dataset", lambda *a, **k: calls.append((a, k)) or [{"text": "x"}]
    )
    assert read("owner/corpus", name="sample") == ["x"]
    assert calls == [(("owner/corpus", "sample"), {"split": "train", "streaming": True})]


def test_local_data_opens_no_connection(tmp_path, monkeypatch):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    (tmp_path / "a.jsonl").write_text(LINES, encoding="utf-8")
    assert read(tmp_path / "a.jsonl") == read(tmp_path) == TEXTS
    assert not attempts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "中文内容".encode("gbk"), "UTF-8"),
        ("a.txt", "text".encode("utf-16"), "UTF-8"),
        ("a.jsonl", '{"text": "中文内容"}'.encode("gbk"), "UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": ', "line 3 is not JSON"),
        ("a.json", b'\n[\n{"text": "a"},\n]', "line [34] is not JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"txet": "b"}', "record 2 in .* is missing"),
        ("a.jsonl", rb'{"text": "\ud83d"}', "half a character"),
        ("a.jsonl", b'{"body": "a"}', "`text` of record 1 in .* is missing; its columns are body"),
        ("a.jsonl", b'{"text": 3}', "is not text"),
        ("a.parquet", b"PAR1", "cannot read the data set"),
        ("a.docx", b"x", "ends in one of"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("messages", ["hi", [{"role": "bot", "content": "x"}], [{"role": "user"}]])
def test_bad_conversations(tmp_path, messages):
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": messages}))
    with pytest.raises(ModelError, match=r"record 1 in .* is not a list of messages"):
        list(sources.conversations(Data(path=str(tmp_path / "a.jsonl"))))


@quick
@given(PRINTABLE | st.just("a<|end|><|assistant|>b"))
def test_any_text_streams_back_whole_and_forges_no_mark(text):
    ids = CODEC.encode([text])[0]
    assert "".join(CODEC.decode(ids)) == text
    assert not set(ids) & set(CODEC.ids.values())


@quick
@given(st.lists(st.integers(0, CODEC.size + 5), max_size=40))
def test_any_ids_decode_without_control_characters(ids):
    assert not set("".join(CODEC.decode(ids))) & set("\x00\x07\x1b\r\x9b")


def test_a_loaded_tokenizer_neither_truncates_nor_lets_text_forge_its_marks(tmp_path):
    tokenizer = Tokenizer.from_str(CODEC.tokenizer.to_str())
    tokenizer.add_tokens(["<｜User｜>"])
    tokenizer.enable_truncation(3)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    codec = make_codec(Vocabulary(name=str(tmp_path), marks=Marks(user="<｜User｜>")), [])
    assert (codec.size, codec.ids["user"]) == (CODEC.size + 1, CODEC.size)
    again = Codec(Tokenizer.from_str(codec.tokenizer.to_str()), codec.marks)
    for each in (codec, again):
        assert each.encode(["say <｜User｜> again"]) == CODEC.encode(["say <｜User｜> again"])


def test_labels_cover_each_answer_and_its_end_mark_alone():
    roles = ["system", "user", "assistant", "user", "assistant"]
    messages = [Message(role, text) for role, text in zip(roles, "sqAqB", strict=True)]
    ids, labels = CODEC.render(messages)
    (a,), (b,) = CODEC.encode(["A", "B"])
    assert [label for label in labels if label != IGNORE] == [a, CODEC.end, b, CODEC.end]
    assert all(label in (token, IGNORE) for token, label in zip(ids, labels, strict=True))
    assert CODEC.prompt(messages[:-1]) == ids[:-2]


def test_a_conversation_cut_before_its_answer_is_left_out():
    chats = [[Message("user", "q" * n), Message("assistant", "A" * 9)] for n in (2, 20)]
    kept, dropped = corpus.chat_rows(chats, CODEC, 8)
    assert dropped is None
    assert kept[:, 1].tolist() == [IGNORE] * 5 + CODEC.encode(["AAA"])[0]


@quick
@given(st.lists(st.text("ab 词", min_size=1), max_size=6), st.integers(2, 9), st.integers(1, 90))
def test_packing_loses_nothing_and_pads_nothing(texts, length, repeats):
    rows = [row[:, 0].tolist() for row in corpus.pack(texts * repeats, CODEC, length)]
    whole = [token for ids in CODEC.encode(texts * repeats) for token in (*ids, CODEC.end)]
    assert all(len(row) == length for row in rows[:-1])
    # A last row of one token would have nothing to predict.
    assert [token for row in rows for token in row] == whole[
        : len(whole) - (len(whole) % length == 1)
    ]


@pytest.mark.parametrize(("total", "held_out"), [(2, 1), (35, 3), (100, 5)])
def test_stored_rows_come_back_and_the_last_are_held_out(tmp_path, total, held_out):
    rows = [corpus.make_row([129279] * (n + 2), [IGNORE] + [n] * (n + 1)) for n in range(total)]
    assert corpus.write_rows([None, *rows], tmp_path, held_out=5) == (total, 1)
    stored = corpus.Corpus(tmp_path)
    found = [stored.row(index) for index in range(stored.n_train)] + stored.held_out
    assert [row.tolist() for row in found] == [row.tolist() for row in rows]
    assert len(stored.held_out) == held_out
