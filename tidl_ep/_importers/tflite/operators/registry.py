"""The table of converters."""

from collections.abc import Callable

from ..operation import Operation, Value

# One result for each output, or None if the converter has defined them. A bare name has TFLite's order of axes.
Converter = Callable[[Operation], Value | str | list[Value] | list[str] | None]
CONVERTERS: dict[str, Converter] = {}


def converts(*kinds: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(kinds, converter))
        return converter

    return register
