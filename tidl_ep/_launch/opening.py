"""Sees each model that a program opens, and knows it again by its contents and by the session's set-up."""

import hashlib
import json
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

import onnxruntime as ort

Call = tuple[str, list[Any]]  # a method of SessionOptions, and its arguments
Provider = tuple[str, dict[Any, Any]]

EXECUTION_PROVIDER = "TIDLExecutionProvider"
CUSTOM_OPS = "register_custom_ops_library"

_OURS = (EXECUTION_PROVIDER, "TIDLCompilationProvider", "StandAsideExecutionProvider")
_ENTRY = "add_session_config_entry"
_OVERRIDES = ("add_free_dimension_override_by_name", "add_free_dimension_override_by_denotation")
_NEW_WEIGHTS = ("add_initializer", "add_external_initializers", "add_external_initializers_from_files_in_memory")
_ENTRIES_THAT_REWRITE = re.compile(r"optimization\.|session\..*(qdq|quant|inlining)")
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
# In Protocol Buffers' wire format: the key of a tensor's external data, then the length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?)([\x01-\x7f])")

_calls: weakref.WeakKeyDictionary[Any, list[Call]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Opening:
    """A session that is about to be made."""

    source: str | bytes
    settings: Any
    calls: list[Call]
    providers: list[Provider]  # those that the program asks for, without ours
    create: Callable[[Sequence[Provider]], None]

    @cached_property
    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else Path(self.source).read_bytes()

    @property
    def path(self) -> str:
        """A made-up name for a model that is given as bytes."""
        return f"bytes-{self.key[:8]}" if isinstance(self.source, bytes) else str(Path(self.source).absolute())

    @cached_property
    def external_files(self) -> dict[str, Path]:
        entries = {arguments[0]: arguments[1] for method, arguments in self.calls if method == _ENTRY}
        folder = Path(entries.get(_WEIGHTS_FOLDER, "")) if isinstance(self.source, bytes) else Path(self.source).parent
        names = set()
        for match in _LOCATION.finditer(self.content):
            length = match[2][0] << 7 | match[1][0] & 0x7F if match[1] else match[2][0]
            names.add(os.fsdecode(self.content[match.end() : match.end() + length]))
        inside = (name for name in sorted(names) if not name.startswith("/") and ".." not in name.split("/"))
        return {name: folder / name for name in inside if os.path.isfile(folder / name)}  # noqa: PTH113 (never raises)

    @property
    def rewriting_calls(self) -> list[Call]:
        """Those that change the graph which a provider is shown."""
        return [
            (method, arguments)
            for method, arguments in self.calls
            if method in _OVERRIDES or (method == _ENTRY and _ENTRIES_THAT_REWRITE.match(arguments[0]))
        ]

    @property
    def replaces_weights(self) -> bool:
        return any(method in _NEW_WEIGHTS for method, _ in self.calls)

    @cached_property
    def key(self) -> str:
        digest = hashlib.sha256(self.content)
        for path in self.external_files.values():
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        optimised = self.settings.graph_optimization_level != ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        digest.update(json.dumps([optimised, self.replaces_weights, sorted(self.rewriting_calls)]).encode())
        return digest.hexdigest()[:16]


def intercept(open_session: Callable[[Any, Opening], None]) -> None:
    """The class itself is changed, so that names imported earlier and subclasses follow.

    The constructor, `set_providers` and ONNX Runtime's fallback all go through the one method.
    """
    original = ort.InferenceSession._create_inference_session
    for method in (_ENTRY, CUSTOM_OPS, *_OVERRIDES, *_NEW_WEIGHTS):
        if hasattr(ort.SessionOptions, method):
            _note_calls(method)

    @wraps(original)
    def create_session(self: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None) -> None:
        asked = _pairs(providers, provider_options)
        if asked and asked[0][0] in _OURS and "tidl_ep" in sys.modules and _is_deliberate(self, asked[0]):
            return original(self, providers, provider_options, disabled_optimizers)
        given = self._sess_options
        settings = given or ort.SessionOptions()
        calls = [*_calls.get(settings, ()), *_as_calls(disabled_optimizers or ())]
        others = [provider for provider in asked if provider[0] not in _OURS]

        def create(chosen: Sequence[Provider]) -> None:
            self._sess_options = given  # which making a session replaces with a copy
            original(self, list(chosen), None, disabled_optimizers)

        open_session(self, Opening(self._model_path or self._model_bytes, settings, calls, others, create))

    ort.InferenceSession._create_inference_session = create_session


def warn(text: str) -> None:
    plain = "".join(character if character.isprintable() else "?" for character in text)
    print(f"tidl-ep: warning: {plain}\n", end="", file=sys.stderr, flush=True)


def _is_deliberate(session: Any, first: Provider) -> bool:
    """Otherwise the program only hands back what `get_providers` told it."""
    return bool(first[1]) or not getattr(session, "_tidl_ep_accelerated", False)


def _pairs(providers: Any, options: Any) -> list[Provider]:
    """Raises ValueError where ONNX Runtime does, which it answers by trying the CPU provider."""
    normalize = ort.capi.onnxruntime_inference_collection.check_and_normalize_provider_args
    return list(zip(*normalize(providers, options, _EveryName()), strict=True))


class _EveryName:
    """ONNX Runtime warns of unavailable providers itself, later."""

    def __contains__(self, name: object) -> bool:
        return True


def _as_calls(disabled_optimizers: Iterable[str]) -> list[Call]:
    names = ";".join(sorted(disabled_optimizers))
    return [(_ENTRY, ["optimization.disable_specified_optimizers", names])] if names else []


def _note_calls(method: str) -> None:
    """SessionOptions cannot be asked what it holds."""
    original = getattr(ort.SessionOptions, method)

    def noted(self: Any, *arguments: Any, **keywords: Any) -> None:
        original(self, *arguments, **keywords)
        arguments += tuple(keywords.values())
        kept = (
            [] if method in _NEW_WEIGHTS else [int(x) if hasattr(x, "__index__") else os.fsdecode(x) for x in arguments]
        )
        if method == CUSTOM_OPS and "/" in str(kept[0]):
            kept = [str(Path(str(kept[0])).absolute())]
        _calls.setdefault(self, []).append((method, kept))

    setattr(ort.SessionOptions, method, noted)
