"""The plugin library's private entry point. The structures are twins of those in csrc/provider/bridge.cc."""

import atexit
import ctypes
from collections.abc import Mapping, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from . import _key_values

LIBRARY = Path(__file__).resolve().with_name("libtidl_ep_provider.so")

# By ONNX's numbers.
_TEXT = 8
_DTYPES = {1: "float32", 2: "uint8", 3: "int8", 5: "int16", 6: "int32", 7: "int64"}
_DTYPES |= {4: "uint16", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"}
_TYPE_NUMBERS = {np.dtype(name): number for number, name in _DTYPES.items()}
ELEMENT_TYPES = frozenset(_TYPE_NUMBERS)

Argument = Mapping[str, object] | np.ndarray  # a record or a tensor


class _Answer(IntEnum):
    RESULT, REFUSAL, NOTE, WARNING, INTERRUPTION = range(5)


class _Item(ctypes.Structure):
    _fields_ = (
        ("type", c_int64),
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


_Handler = CFUNCTYPE(None, c_void_p, c_void_p, c_char_p, POINTER(_Item), c_size_t)


class _Functions(ctypes.Structure):
    _fields_ = (
        ("version", c_char_p),
        ("set_handler", CFUNCTYPE(None, _Handler)),
        ("answer", CFUNCTYPE(None, c_void_p, c_int, POINTER(_Item), c_size_t)),
        ("take", CFUNCTYPE(c_char_p)),
    )


def _load() -> Any:
    if not LIBRARY.exists():
        raise ImportError(f"{LIBRARY} is missing; install tidl-ep with pip, and import it from outside its source tree")
    entry = ctypes.CDLL(str(LIBRARY)).TidlEpBridge
    entry.restype = POINTER(_Functions)
    return entry().contents


_functions = _load()
VERSION: str = _functions.version.decode()


class Log:
    """Writes to a session's log. It is valid only during the request that it came with."""

    def __init__(self, call: int) -> None:
        self._call = call

    def note(self, text: str) -> None:
        _answer(self._call, _Answer.NOTE, _message(text))

    def warn(self, text: str) -> None:
        _answer(self._call, _Answer.WARNING, _message(text))


class Server(Protocol):
    def __call__(self, session: int, verb: str, arguments: list[Any], log: Log, /) -> Sequence[Argument]: ...


_handlers: list[object] = []  # keeps the callback alive


def serve(server: Server) -> None:
    """Have `server` answer the compilation provider. The text of its exceptions becomes ONNX Runtime's."""

    def handle(call: int, session: int, verb: bytes, items: Any, count: int) -> None:
        try:
            results = server(session, verb.decode(), [_read(items[i]) for i in range(count)], Log(call))
            _answer(call, _Answer.RESULT, results)
        except KeyboardInterrupt:
            # This takes back a result that was already given. Left without one, the provider raises the signal again.
            _answer(call, _Answer.INTERRUPTION, [])
        except BaseException as error:
            _answer(call, _Answer.REFUSAL, _message(str(error) or repr(error)))

    _handlers.append(_Handler(handle))
    _functions.set_handler(_handlers[-1])
    # Sessions may outlive the interpreter's modules.
    atexit.register(_functions.set_handler, _Handler())


def ask(session: Any, request: str) -> _key_values.Record:
    """What the session's own provider replies; nothing if it has none of ours."""
    if any(name.startswith("TIDL") for name in session.get_providers()):
        session.set_ep_dynamic_options({f"tidl_ep.{request}": "1"})
    return _key_values.decode(_functions.take().decode())


def _message(text: str) -> list[Argument]:
    """ONNX Runtime takes only UTF-8, which a file's name need not be."""
    return [{"text": text.encode(errors="backslashreplace").decode()}]


def _read(item: _Item) -> Argument:
    content = bytes((ctypes.c_char * item.bytes).from_address(item.data)) if item.bytes else b""
    if item.type == _TEXT:
        return _key_values.decode(content.decode())
    return np.frombuffer(content, _DTYPES[item.type]).reshape([item.shape[axis] for axis in range(item.rank)])


def _answer(call: int, kind: _Answer, values: Sequence[Argument]) -> None:
    arrays = [
        np.frombuffer(_key_values.encode(v).encode(), np.uint8) if isinstance(v, Mapping) else np.asarray(v, order="C")
        for v in values
    ]
    items = [
        _Item(_TYPE_NUMBERS[a.dtype], (c_int64 * a.ndim)(*a.shape), a.ndim, a.ctypes.data, a.nbytes) for a in arrays
    ]
    _functions.answer(call, kind, (_Item * len(items))(*items), len(items))
