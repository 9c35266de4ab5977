"""Notes what a program feeds to its sessions. They run untouched, so its results are those that it always has."""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from .opening import Opening, intercept, warn
from .spool import Feed, Spool

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "str"}
_BY_ONNX_NUMBER = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"}
_BY_ONNX_NUMBER |= {9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"}


def record_sessions(folder: str, frames: int) -> None:
    def open_session(session: Any, opening: Opening) -> None:
        opening.create(opening.providers)
        session._tidl_ep_spool = None
        try:
            spool = Spool(Path(folder, opening.key), frames)
            spool.keep_model(opening)
            if opening.replaces_weights:
                spool.give_up("the program replaces its weights through SessionOptions")
            else:
                session._tidl_ep_spool = spool
        except OSError as error:
            if Path(folder).exists():  # or else calibration is over
                warn(f"cannot record a model, so it will not be compiled: {error}")

    intercept(open_session)
    _before(ort.InferenceSession, "run", _run)
    _before(ort.InferenceSession, "run_async", _run)
    _before(ort.InferenceSession, "run_with_ort_values", _run_with_ort_values)
    _before(ort.InferenceSession, "run_with_ortvaluevector", _run_with_ortvaluevector)
    _before(ort.InferenceSession, "run_with_iobinding", _run_with_iobinding)
    _before(ort.IOBinding, "bind_cpu_input", _bind_cpu_input)
    _before(ort.IOBinding, "bind_ortvalue_input", _bind_ortvalue_input)
    _before(ort.IOBinding, "bind_input", _bind_input)
    _before(ort.IOBinding, "clear_binding_inputs", lambda binding: _bound(binding).clear())


def _before(owner: type, name: str, observe: Callable[..., None]) -> None:
    """The observers' parameters have the names of ONNX Runtime's, since a program may pass them by keyword."""
    original = getattr(owner, name)

    @wraps(original)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        with suppress(TypeError):  # a wrong call, which ONNX Runtime is about to refuse
            observe(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(owner, name, observed)


def _run(session: Any, output_names: Any, input_feed: Any, *_: Any, **__: Any) -> None:
    _offer(session, lambda: input_feed)


def _run_with_ort_values(session: Any, output_names: Any, input_dict_ort_values: Any, *_: Any, **__: Any) -> None:
    _offer(session, lambda: input_dict_ort_values)


def _run_with_ortvaluevector(session: Any, run_options: Any, feed_names: Any, feeds: Any, *_: Any, **__: Any) -> None:
    _offer(session, lambda: {name: feeds[index] for index, name in enumerate(feed_names)})


def _run_with_iobinding(session: Any, iobinding: Any, *_: Any, **__: Any) -> None:
    # A program binds a buffer once and then refills it, so it is read only now.
    _offer(session, lambda: {name: read() for name, read in _bound(iobinding).items()})


def _bound(binding: Any) -> dict[str, Callable[[], Any]]:
    return vars(binding).setdefault("_tidl_ep_inputs", {})


def _bind_cpu_input(binding: Any, name: str, arr_on_cpu: Any) -> None:
    _bound(binding)[name] = lambda: arr_on_cpu


def _bind_ortvalue_input(binding: Any, name: str, ortvalue: Any) -> None:
    _bound(binding)[name] = lambda: ortvalue


def _bind_input(
    binding: Any, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
) -> None:
    _bound(binding)[name] = partial(_Memory, device_type, tuple(shape), buffer_ptr, element_type)


class _Memory:
    def __init__(self, device: str, shape: tuple[int, ...], address: int, element_type: Any) -> None:
        self._device, self._shape, self._address, self._type = device, shape, address, element_type

    def read(self, name: str, dtype: np.dtype) -> np.ndarray:
        if self._device != "cpu":
            raise _OutOfReachError(f"its input '{name}' lies in the memory of a {self._device} device")
        if dtype != (_BY_ONNX_NUMBER[self._type] if isinstance(self._type, int) else self._type):
            raise ValueError("reading it as the model's type could overrun the buffer")
        size = math.prod(self._shape) * dtype.itemsize
        return np.frombuffer(ctypes.string_at(self._address, size) if size else b"", dtype).reshape(self._shape)


class _OutOfReachError(Exception):
    pass


def _offer(session: Any, values: Callable[[], Mapping[str, Any]]) -> None:
    if spool := getattr(session, "_tidl_ep_spool", None):
        with _harmless(session, spool):
            spool.offer(lambda: _arrays(session, values()))


@contextmanager
def _harmless(session: Any, spool: Spool) -> Iterator[None]:
    """Nothing that goes wrong with the recording may reach the program."""
    try:
        yield
    except (_OutOfReachError, OSError, MemoryError) as error:
        session._tidl_ep_spool = None
        reason = str(error) if isinstance(error, _OutOfReachError) else f"its frames could not be recorded: {error!r}"
        try:
            spool.give_up(reason)
        except OSError:
            if spool.folder.exists():  # or else calibration is over
                warn(f"the recording of a model has stopped early, since {reason}")
    except Exception:  # a feed that ONNX Runtime is about to refuse
        pass


def _arrays(session: Any, values: Mapping[str, Any]) -> Feed:
    types = {target.name: target.type for target in (*session._inputs_meta, *session._overridable_initializers)}
    return {name: _array(name, types[name], value) for name, value in values.items() if value is not None}


def _array(name: str, declared: str, value: Any) -> np.ndarray:
    element = declared.removeprefix("optional(").removeprefix("tensor(").rstrip(")")
    try:
        dtype = np.dtype(_NUMPY_NAMES.get(element, element))
    except (TypeError, ValueError, SyntaxError):
        raise _OutOfReachError(f"its input '{name}' is a {declared}, which cannot be recorded") from None
    if isinstance(value, _Memory):
        return value.read(name, dtype)
    if isinstance(value, ort.OrtValue | ort.capi._pybind_state.OrtValue):
        return value.numpy()
    return np.asarray(value, dtype)
