"""Puts the stand-in under the name `onnxruntime`."""

import importlib.machinery
import importlib.metadata
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cleave import _fallback
from cleave import onnxruntime as stand_in
from cleave.onnxruntime._environment import API_VERSION, environment
from cleave.onnxruntime.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

_NAME = _fallback.NAME


def replace_onnxruntime(fallback: bool = False) -> None:
    """Makes later imports of `onnxruntime` and its submodules give cleave's stand-in.

    With `fallback`, the real package must be installed, and runs the ops that cleave lacks.
    """
    if fallback:
        _fallback.real_package()
    environment.has_fallback = fallback
    if sys.modules.get(_NAME) is stand_in:
        return
    _fallback.hide_real_package()
    for module in (stand_in, stand_in.capi, _pybind_state, onnxruntime_inference_collection,
                   onnxruntime_pybind11_state):
        sys.modules[module.__name__.removeprefix("cleave.")] = module
    # The real package's tools, such as its quantiser, are plain Python and stay importable.
    real = importlib.machinery.PathFinder.find_spec(_NAME)
    for folder in (real.submodule_search_locations if real is not None and real.origin else None) or ():
        if folder not in stand_in.__path__:
            stand_in.__path__ = [folder, *stand_in.__path__]
    if _Installed not in sys.meta_path:
        sys.meta_path.append(_Installed)


class _Installed(importlib.metadata.Distribution):
    """Some programs ask `importlib.metadata` whether ONNX Runtime is there. This answers if nothing else does."""

    def read_text(self, filename: str) -> str | None:
        return f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {API_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return Path(__file__).parents[1] / path

    @classmethod
    def find_spec(cls, *arguments: Any) -> None:
        return None

    @classmethod
    def find_distributions(cls, context: Any) -> Iterator[importlib.metadata.Distribution]:
        if context.name == _NAME and sys.modules.get(_NAME) is stand_in:
            yield cls()
