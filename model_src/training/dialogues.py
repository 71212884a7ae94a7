"""A conversation, from the layouts in which people store one."""

from typing import Any

from model_src.errors import ModelError
from model_src.layers.config import require
from model_src.training.tokenizer import ROLES, Message

LISTS = ("messages", "conversations", "conversation")
PAIRS = (
    ("instruction", "output"),
    ("instruction", "response"),
    ("prompt", "completion"),
    ("prompt", "response"),
    ("question", "answer"),
)
ALIASES = {"human": "user", "gpt": "assistant", "developer": "system"}


def is_turn(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def is_conversation(record: dict[str, Any], column: str | None) -> bool:
    if column is not None:
        return isinstance(record.get(column), list)
    return any(isinstance(record.get(name), list) for name in LISTS) or bool(_pair(record))


def messages_of(record: dict[str, Any], column: str | None, where: str) -> list[Message]:
    # 【结构层】 对话有几种通行的存法：消息的列表，或者一问一答各占一列。这里把它们统一成角色和正文；
    # 怎样排成词元由 Codec.render 决定，同一份数据因此适用于不同的模型。
    names = [name for name in ([column] if column else LISTS) if name in record]
    if filled := [name for name in names if record[name] is not None]:
        turns, where = record[filled[0]], f"`{filled[0]}` of {where}"
    elif not column and (pair := _pair(record)):
        turns = _pair_turns(record, *pair)
    elif names:
        return []
    else:
        raise ModelError(
            f"`{column or 'messages'}` of {where} is missing; its columns are {', '.join(record)}. "
            "Set `column` to the one that lists the messages"
        )
    fault = (
        f"{where} is not a list of messages, each with a `role` ({', '.join(ROLES)}) "
        "and a text `content`"
    )
    require(isinstance(turns, list) and all(map(is_turn, turns)), fault)
    messages = [_message(turn, fault) for turn in turns]
    system = record.get("system") or record.get("system_prompt")
    if isinstance(system, str) and messages and messages[0].role != "system":
        messages.insert(0, Message("system", system))
    return messages


def _pair(record: dict[str, Any]) -> tuple[str, str] | None:
    return next((pair for pair in PAIRS if set(pair) <= record.keys()), None)


def _pair_turns(record: dict[str, Any], asks: str, answers: str) -> Any:
    question, answer = record[asks], record[answers]
    if isinstance(question, list) and isinstance(answer, list):
        return question + answer
    if (detail := record.get("input") or record.get("context")) and isinstance(question, str):
        question = f"{question}\n\n{detail}".lstrip("\n")
        # 【算法层】 指令所针对的材料另存一列时，接在指令后面。漏掉它，就是在教模型凭空作答。
    history = record.get("history") or []
    if not isinstance(history, list) or any(
        not isinstance(x, list) or len(x) != 2 for x in history
    ):
        return None
    return [
        {"role": role, "content": content}
        for exchange in (*history, (question, answer))
        for role, content in zip(("user", "assistant"), exchange, strict=True)
    ]


def _message(turn: dict[str, Any], fault: str) -> Message:
    role = str(turn.get("role", turn.get("from"))).lower()
    role, content = ALIASES.get(role, role), turn.get("content", turn.get("value"))
    require(role in ROLES, f"{fault}: one has the role `{role}`")
    if isinstance(content, list):
        parts: list[Any] = [
            part.get("text") if isinstance(part, dict) else part for part in content
        ]
        content = "".join(parts) if all(isinstance(part, str) for part in parts) else None
    if not isinstance(content, str):
        raise ModelError(f"{fault}: one from the {role} is not text")
    return Message(role, content)
