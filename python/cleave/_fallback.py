"""The real ONNX Runtime, as the delegate that `fallback="onnxruntime"` names."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cleave._arrays import Array
from cleave._error import Error
from cleave._onnx_types import STRINGS, decode_strings, dtype_name
from cleave._protobuf import encode

NAME = "onnxruntime"
_FATAL_ONLY = 4

_lock = threading.RLock()
# These are the real package's modules while cleave has their names. Its native module cannot be loaded twice.
_hidden: dict[str, ModuleType] = {}


def real_package() -> Any:
    """Imports ONNX Runtime itself, even while cleave stands in for it."""
    with _lock:
        if NAME in _hidden:
            return _hidden[NAME]
        if not _is_ours(sys.modules.get(NAME)):
            return _import()
        current = _take_modules()
        sys.modules.update({name: module for name, module in current.items() if not _is_ours(module)})
        try:
            return _import()
        finally:
            hide_real_package()
            sys.modules.update(current)


def hide_real_package() -> None:
    """Takes the name `onnxruntime`, and those of its submodules, out of `sys.modules`."""
    with _lock:
        modules = _take_modules()
        if modules.get(NAME) is not None and not _is_ours(modules[NAME]):
            _hidden.update(modules)


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == NAME}


def _is_ours(module: ModuleType | None) -> bool:
    return getattr(module, "__name__", "").partition(".")[0] == "cleave"


def _import() -> ModuleType:
    try:
        return importlib.import_module(NAME)
    except ImportError as error:
        raise Error(f"the fallback needs the package onnxruntime, which is not installed or cannot be imported "
                    f"({error}). Run `pip install onnxruntime`", "unsupported") from error


class OnnxRuntime:
    """Opens regions in ONNX Runtime's CPU provider. Its methods have the form that `_native.add_delegate` takes."""

    def __init__(self, threads: int) -> None:
        self._package = real_package()
        self._threads = threads

    def open(self, name: str, file: str, inputs: list[str], outputs: list[str]) -> Callable[[list[Array]], Any]:
        session = self._session(file)
        types = {value.name: value.type for value in session.get_inputs() + session.get_outputs()}
        for value, kind in types.items():
            if not dtype_name(kind):
                raise TypeError(f"'{value}' is a {kind}, but only tensors can pass to or from ONNX Runtime")

        def run(arrays: list[Array]) -> Any:
            return session.run(outputs, {value: decode_strings(array) if types[value] == STRINGS else array
                                         for value, array in zip(inputs, arrays)})

        return run

    def infer_types(self, name: str, file: str, inputs: list[str],
                    outputs: list[str]) -> list[tuple[str, list[int] | None]]:
        found = {value.name: value for value in self._session(file, optimise=False).get_outputs()}
        scalars = self._find_scalars(file, [name for name in outputs
                                            if not found[name].shape and dtype_name(found[name].type)])
        return [(dtype_name(found[name].type),
                 [size if isinstance(size, int) else -1 for size in found[name].shape]
                 if found[name].shape or name in scalars else None) for name in outputs]

    def _find_scalars(self, file: str, names: list[str]) -> set[str]:
        """ONNX Runtime reports an unknown rank as it does a scalar. Only a scalar's Shape has a length of 0."""
        if not names:
            return set()
        shapes = {f"the shape of {name}": name for name in names}
        graph = b"".join(encode(1, encode(1, name) + encode(2, shape) + encode(4, "Shape"))
                         + encode(12, encode(1, shape)) for shape, name in shapes.items())
        with open(file, "ab") as model:
            model.write(encode(7, graph))
        # A model need not import the operator set that has Shape.
        with contextlib.suppress(Exception):
            return {shapes[value.name] for value in self._session(file, optimise=False).get_outputs()
                    if value.name in shapes and value.shape == [0]}
        return set()

    def _session(self, file: str, optimise: bool = True) -> Any:
        if not file.endswith(".onnx"):
            raise TypeError("ONNX Runtime can run only a model whose ops are ONNX's")
        options = self._package.SessionOptions()
        options.intra_op_num_threads = self._threads if optimise else 1
        options.log_severity_level = _FATAL_ONLY
        # Its threads would otherwise keep the cores busy while cleave's have the next region.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimise:
            options.graph_optimization_level = self._package.GraphOptimizationLevel.ORT_DISABLE_ALL
        return self._package.InferenceSession(file, options, providers=["CPUExecutionProvider"])
