"""Protobuf's text format, for schemas that are stated as tables."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

# The way to a value: the name of a field and the value's number within it, for each level.
Place = tuple[str | int, ...]


def message_class(root: str, messages: Mapping[str, Mapping[str, str]], enums: Mapping[str, Mapping[str, int]]) -> Any:
    """A field is declared as "float", "repeated Other" or "float = 0.5"."""
    types = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name=f"{root}.proto")
    for name, choices in enums.items():
        enum = schema.enum_type.add(name=name)
        for choice, number in choices.items():
            enum.value.add(name=choice, number=number)
    for name, fields in messages.items():
        message = schema.message_type.add(name=name)
        for number, (field_name, declaration) in enumerate(fields.items(), 1):
            declaration, _, default = declaration.partition(" = ")
            repeated, _, kind = declaration.rpartition(" ")
            label = types.LABEL_REPEATED if repeated else types.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label, default_value=default or None)
            if kind.islower():
                field.type = getattr(types, f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = types.TYPE_ENUM if kind in enums else types.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))


def lines_of_values(text: str) -> dict[Place, int]:
    """The line of every value, which a parsed message has forgotten. The text must be one that parses."""
    lines: dict[Place, int] = {}
    current = 0

    def counted() -> Iterator[str]:
        nonlocal current
        for line in text.split("\n"):
            current += 1
            yield line

    tokens = text_format.Tokenizer(counted())

    def skip_value(place: Place) -> None:
        if end := next((end for start, end in ("{}", "<>") if tokens.TryConsume(start)), ""):
            read_fields(place, end)
        elif tokens.token.startswith(("'", '"')):
            tokens.ConsumeByteString()
        else:
            tokens.NextToken()

    def read_fields(parent: Place, end: str) -> None:
        counts = Counter[str]()
        while not tokens.AtEnd() and not tokens.TryConsume(end):
            name, line = tokens.token, current
            tokens.NextToken()
            tokens.TryConsume(":")
            is_list = tokens.TryConsume("[")
            while not tokens.AtEnd() and not (is_list and tokens.TryConsume("]")):
                place = (*parent, name, counts[name])
                lines[place] = current if is_list else line
                counts[name] += 1
                skip_value(place)
                if not is_list:
                    break
                tokens.TryConsume(",")
            if not tokens.TryConsume(","):
                tokens.TryConsume(";")

    read_fields((), "}")
    return lines
