"""Protobuf text, read without a schema: every fork of Caffe has its own."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import text_format

from ..._files import Error, read_text

MAX_DEPTH = 32
MAX_INTEGER = 1 << 24


@dataclass(eq=False)
class Message:
    """Remembers which fields were asked for, so that one that changes a layer's meaning is never passed over."""

    origin: str
    fields: dict[str, list["Message | str"]] = field(default_factory=dict)
    _asked: set[str] = field(default_factory=set)

    def error(self, problem: str) -> Error:
        return Error(f"{self.origin}: {problem}")

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def children(self, name: str) -> list["Message"]:
        self._asked.add(name)
        values = self.fields.get(name, [])
        if any(isinstance(value, str) for value in values):
            raise self.error(f"{name} must be a block in braces")
        return [value for value in values if isinstance(value, Message)]

    def child(self, name: str) -> "Message":
        children = self.children(name)
        if len(children) > 1:
            raise self.error(f"{name} is given twice")
        return children[0] if children else Message(self.origin)

    def texts(self, name: str) -> list[str]:
        self._asked.add(name)
        values = self.fields.get(name, [])
        if any(isinstance(value, Message) for value in values):
            raise self.error(f"{name} must be a value, not a block")
        return [value for value in values if isinstance(value, str)]

    def text(self, name: str, default: str = "") -> str:
        values = self.texts(name)
        if len(values) > 1:
            raise self.error(f"{name} is given twice")
        return values[0] if values else default

    def choice(self, name: str, names: list[str], default: str) -> str:
        """An enumeration, whose members may also be written as their numbers."""
        value = self.text(name, default)
        value = {str(number): member for number, member in enumerate(names)}.get(value, value)
        if value not in names:
            raise self.error(f"{name} is {value}; supported are {', '.join(names)}")
        return value

    def flag(self, name: str, default: bool) -> bool:
        try:
            return bool(text_format.ParseBool(self.text(name, str(default))))
        except ValueError:
            raise self.error(f"{name} must be true or false") from None

    def numbers(self, name: str) -> list[float]:
        return [self._number(name, text) for text in self.texts(name)]

    def number(self, name: str, default: float) -> float:
        return self._number(name, self.text(name, str(default)))

    def integers(self, name: str, least: int = -MAX_INTEGER) -> list[int]:
        return [self._integer(name, value, least) for value in self.numbers(name)]

    def integer(self, name: str, default: int, least: int = -MAX_INTEGER) -> int:
        return self._integer(name, self.number(name, default), least) if name in self else default

    def unasked(self, harmless: re.Pattern[str]) -> list[str]:
        """The fields, at any depth, that nothing has read."""
        names = []
        for name, values in self.fields.items():
            if harmless.fullmatch(name):
                continue
            if name not in self._asked:
                names.append(name)
            else:
                names += [f"{name}.{inner}" for v in values if isinstance(v, Message) for inner in v.unasked(harmless)]
        return names

    def _number(self, name: str, text: str) -> float:
        try:
            value = float(text_format.ParseFloat(text))
        except ValueError:
            value = math.nan
        if not abs(value) < 3.5e38:
            raise self.error(f"{name} must be a finite number, but is {text[:40]}")
        return value

    def _integer(self, name: str, value: float, least: int) -> int:
        if not value.is_integer() or not least <= value <= MAX_INTEGER:
            raise self.error(f"{name} must be a whole number from {least} to {MAX_INTEGER}, but is {value:g}")
        return int(value)


def read_prototxt(path: Path) -> Message:
    return _Parser(path).message(str(path), end="", depth=0)


class _Parser:
    def __init__(self, path: Path) -> None:
        self._path, self._line = path, 0
        self._tokens = text_format.Tokenizer(map(self._count, read_text(path).split("\n")))

    def _count(self, line: str) -> str:
        self._line += 1
        return line

    @property
    def _origin(self) -> str:
        return f"{self._path}, line {self._line}"

    def message(self, origin: str, end: str, depth: int) -> Message:
        tokens, message = self._tokens, Message(origin)
        if depth > MAX_DEPTH:
            raise message.error(f"blocks are nested more than {MAX_DEPTH} deep")
        while not tokens.AtEnd() and tokens.token != end:
            if not tokens.token.isidentifier():
                raise Error(f"{self._origin}: expected the name of a field, but found {tokens.token[:40]}")
            values = message.fields.setdefault(tokens.token, [])
            tokens.NextToken()
            tokens.TryConsume(":")
            if tokens.TryConsume("["):
                while not tokens.TryConsume("]"):
                    values.append(self._value(depth))
                    tokens.TryConsume(",")
            else:
                values.append(self._value(depth))
            if not tokens.TryConsume(","):
                tokens.TryConsume(";")
        if end and not tokens.TryConsume(end):
            raise message.error("this block is never closed")
        return message

    def _value(self, depth: int) -> Message | str:
        tokens, origin = self._tokens, self._origin
        for start, end in ("{}", "<>"):
            if tokens.TryConsume(start):
                return self.message(origin, end, depth + 1)
        token: str = tokens.token
        if token.startswith(("'", '"')):
            try:
                return str(tokens.ConsumeString())
            except text_format.ParseError:
                raise Error(f"{origin}: {token[:40]} is not a well-formed string") from None
        if not any(character.isalnum() for character in token):
            raise Error(f"{origin}: expected a value, but found {token or 'the end of the file'}")
        tokens.NextToken()
        return token
