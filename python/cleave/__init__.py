"""Splits a neural network at its control flow, compiles the regions, and runs each on the device that you choose.

    session = cleave.Session("model.onnx", config={"regions": {"main.if0.then": "gpu"}})
    outputs = session.run({"x": x})
"""

from typing import Any

from cleave import _native, onnxruntime
from cleave._error import Error
from cleave._options import DelegatedRegion, Options
from cleave._plan import Node, Plan, Region, partition, place
from cleave._session import Session, Stream, Value
from cleave.onnxruntime import InferenceSession, NodeArg, SessionOptions, get_available_providers
from cleave.onnxruntime._replace import replace_onnxruntime

__all__ = [
    "DelegatedRegion",
    "Error",
    "InferenceSession",
    "Node",
    "NodeArg",
    "Options",
    "Plan",
    "Region",
    "Session",
    "SessionOptions",
    "Stream",
    "Value",
    "devices",
    "get_available_providers",
    "partition",
    "place",
    "replace_onnxruntime",
]
__version__ = _native.version()


def devices() -> list[str]:
    """The devices that can be opened here, such as "cpu" and "cuda:0"."""
    return _native.devices()


def __getattr__(name: str) -> Any:
    """With the rest of the stand-in's names, this module itself can be `sys.modules["onnxruntime"]`."""
    if name not in onnxruntime.__all__:
        raise AttributeError(f"module 'cleave' has no attribute '{name}'")
    return getattr(onnxruntime, name)
