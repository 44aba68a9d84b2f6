"""What runs an InferenceSession's calls: cleave, or with the fallback, the real ONNX Runtime as a last resort."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from cleave import _fallback, _native
from cleave._arrays import Array
from cleave._onnx_types import STRINGS, decode_strings, dtype_name, tensor_type
from cleave._session import Session, Value, warn
from cleave._source import Source
from cleave.onnxruntime import _errors
from cleave.onnxruntime._cuda import DeviceArray
from cleave.onnxruntime._edits import with_initializers_as_inputs
from cleave.onnxruntime._environment import environment
from cleave.onnxruntime._header import Header, NodeArg, Size
from cleave.onnxruntime._settings import SessionOptions
from cleave.onnxruntime._values import OrtValue

# Only a first call with a new set of overrides takes it. A lock of the session's own could not be pickled.
_opening = threading.Lock()


class Engine(Protocol):
    inputs: dict[str, NodeArg]
    outputs: dict[str, NodeArg]

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], buffers: Mapping[str, Any] | None,
            switch: _native._Switch | None) -> list[Any]:
        """Gives the outputs as ONNX Runtime does. One that is written to a buffer may be given as None."""


class CleaveEngine:
    def __init__(self, source: Source, header: Header, options: Mapping[str, Any]) -> None:
        self._source, self._header, self._options = source, header, options
        self.session = Session(source, **options)
        self.inputs = {value.name: _report(value, header.inputs.get(value.name)) for value in self.session.inputs}
        self.outputs = {value.name: _report(value, header.outputs.get(value.name)) for value in self.session.outputs}
        self._declared = {value.name: value for value in self.session.outputs + self.session.inputs}
        # The session gives these outputs just as ONNX Runtime does.
        self._plain = {name for name, value in self.outputs.items()
                       if dtype_name(value.type) and value.type != STRINGS and name not in header.labels}
        # These sessions take some initializers as inputs.
        self._overriding: dict[frozenset[str], Session] = {}

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], buffers: Mapping[str, Any] | None,
            switch: _native._Switch | None) -> list[Any]:
        session = self._session_for(feed) if self._header.overridable else self.session
        for value in feed.values():
            if type(value) is not np.ndarray:
                feed = self._flatten(feed)
                break
        got = _native.run_session(session._handle, feed, buffers, names and dict.fromkeys(names), switch)
        if _native.session_warnings(session._handle):
            warn(session._new_warnings())
        return [got.get(name) if name in self._plain else self._present(name, got) for name in names or self.outputs]

    def _session_for(self, feed: Mapping[str, Any]) -> Session:
        overridden = frozenset(self._header.overridable.keys() & feed.keys())
        if not overridden:
            return self.session
        if overridden not in self._overriding:
            with _opening:
                if overridden not in self._overriding:
                    edited = with_initializers_as_inputs(self._source, overridden)
                    # A call's value wins over one that the session's options gave.
                    fixed = {name: array for name, array in self._options["fix"].items() if name not in overridden}
                    self._overriding[overridden] = Session(edited, **{**self._options, "fix": fixed})
        return self._overriding[overridden]

    def _flatten(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        flat = {}
        for name, value in _contents(feed).items():
            declared = self._declared.get(name)
            if declared is None or not isinstance(value, list | tuple):
                if value is not None:
                    flat[name] = value
            elif not declared.is_sequence:
                flat[name] = _array_of(name, value, declared.dtype)
            elif value:
                flat.update({f"{name}.{index}": item for index, item in enumerate(value)})
            else:
                # A sequence may be one tensor whose first axis counts its members.
                sizes = [size if isinstance(size, int) else 0 for size in declared.shape or []]
                flat[name] = np.zeros((0, *sizes), declared.dtype)
        return flat

    def _present(self, name: str, got: Mapping[str, Array]) -> Any:
        if name not in got:
            return self._gather(name, got)
        if self.outputs[name].type == STRINGS:
            return decode_strings(got[name])
        if (labels := self._header.labels.get(name)) is None:
            return got[name]
        # ONNX Runtime's maps are sorted by their keys.
        order = sorted(range(len(labels)), key=labels.__getitem__)
        keys = [labels[column] for column in order]
        return [dict(zip(keys, row)) for row in got[name][:, order].tolist()]

    def _gather(self, name: str, got: Mapping[str, Array]) -> list[Array] | None:
        members: list[Array] = []
        while (key := f"{name}.{len(members)}") in got and key not in self.outputs:
            members.append(got[key])
        declared = self._declared[name]
        return members if members or (declared.is_sequence and not declared.is_optional) else None


def _contents(feed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value._content if isinstance(value, OrtValue) else value for name, value in feed.items()}


def _array_of(name: str, nested: Sequence[Any], dtype: str | None) -> Array:
    """Python's numbers take the type that the model declares."""
    try:
        return np.asarray(nested, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise _errors.InvalidArgument(f"'{name}' cannot be used as a tensor: {error}") from None


def _report(value: Value, stated: NodeArg | None) -> NodeArg:
    """Describes a value as cleave knows it, with what only the file can say: strings, maps and names like "?"."""
    if stated is not None and (STRINGS in stated.type or "map(" in stated.type):
        return stated
    kind = tensor_type(value.dtype)
    kind = f"seq({kind})" if value.is_sequence else kind
    kind = f"optional({kind})" if value.is_optional else kind
    shape: list[Size] = [] if value.is_sequence else list(value.shape or [])
    if stated is not None and len(stated.shape) == len(shape):
        shape = [size if isinstance(size, int) else name or size for size, name in zip(shape, stated.shape)]
    return NodeArg(value.name, kind, shape)


class RealEngine:
    """Runs the whole model on the real ONNX Runtime's CPU provider."""

    def __init__(self, source: Source, options: SessionOptions) -> None:
        package = _fallback.real_package()
        if environment.seed is not None:
            package.set_seed(environment.seed)
        theirs = package.SessionOptions()
        theirs.intra_op_num_threads = options.intra_op_num_threads
        for key, text in options._entries.items():
            theirs.add_session_config_entry(key, text)
        for library in options._libraries:
            theirs.register_custom_ops_library(library)
        # ONNX Runtime does not keep these alive.
        self._initializers = {name: package.OrtValue.ortvalue_from_numpy(array)
                              for name, array in options._initializers.items()}
        for name, value in self._initializers.items():
            theirs.add_initializer(name, value)
        try:
            self._session = package.InferenceSession(source.content or source.path, theirs, ["CPUExecutionProvider"])
        except Exception as error:
            raise _as_ours(error) from None
        self.inputs, self.outputs = ({value.name: NodeArg(value.name, value.type, value.shape) for value in values}
                                     for values in (self._session.get_inputs(), self._session.get_outputs()))

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], buffers: Mapping[str, Any] | None,
            switch: _native._Switch | None) -> list[Any]:
        try:
            results = self._session.run(names, {name: value.download() if isinstance(value, DeviceArray) else value
                                                for name, value in _contents(feed).items()})
        except Exception as error:
            raise _as_ours(error) from None
        for name, buffer in (buffers or {}).items():
            OrtValue(buffer).update_inplace(results[list(names or self.outputs).index(name)])
        return list(results)


def _as_ours(error: Exception) -> Exception:
    name = type(error).__name__
    return getattr(_errors, name)(str(error)) if name in _errors.__all__ else error
