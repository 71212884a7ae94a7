"""The base of every model's settings."""

import dataclasses
import typing
from typing import Any, ClassVar, Literal, TypeVar

from model_src.errors import ModelError

ConfigT = TypeVar("ConfigT", bound="ModelConfig")


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """Flat, immutable settings that round-trip through JSON.

    A field is a bool, int, float, str, Literal, a tuple of one of those, or optional.
    Numbers lie in [0, 2**31), and integers are zero only if listed in `may_be_zero`.
    """

    may_be_zero: ClassVar[tuple[str, ...]] = ()

    vocab_size: int

    def __post_init__(self) -> None:
        hints = typing.get_type_hints(type(self))
        for name, value in self.to_dict().items():
            hint = hints[name]
            if not _fits(value, hint):
                kind = hint.__name__ if isinstance(hint, type) else hint
                raise ModelError(f"{name} must be {kind}, numbers in [0, 2**31); got {value!r}")
            if hint is int and value == 0 and name not in self.may_be_zero:
                raise ModelError(f"{name} must be at least 1")

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls: type[ConfigT], values: object) -> ConfigT:
        if not isinstance(values, dict):
            raise ModelError(f"model settings must be a mapping; got {values!r}")
        unknown = values.keys() - {field.name for field in dataclasses.fields(cls)}
        if unknown:
            raise ModelError(f"unknown model setting {', '.join(sorted(map(repr, unknown)))}")
        return cls(**{key: _freeze(value) for key, value in values.items()})


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ModelError(message)


def _freeze(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return value in arguments
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(item, arguments[0]) for item in value)
    if origin is not None:
        return any(_fits(value, option) for option in arguments)
    if hint in (int, float):
        return type(value) in (int, hint) and 0 <= value < 2**31
    return isinstance(value, hint)
