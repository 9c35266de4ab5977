"""The percent-encoded `key=value` text of the artifacts and the bridge, as in csrc/runtime/key_values.h."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

Record = dict[str, list[str]]

_PLAIN = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in "%,=")


def encode(entries: Mapping[str, object]) -> str:
    """A list or tuple becomes its items with commas between them."""
    return "".join(f"{key}={_encode_value(value)}\n" for key, value in entries.items())


def decode(text: str) -> Record:
    """Every value as a list."""
    entries = (line.partition("=") for line in text.splitlines())
    return {
        key: [unquote(item, errors="surrogateescape") for item in value.split(",") if item] for key, _, value in entries
    }


def _encode_value(value: object) -> str:
    items = value if isinstance(value, list | tuple) else [value]
    return ",".join(quote(str(item), _PLAIN, errors="surrogateescape") for item in items)
