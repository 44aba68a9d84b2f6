"""Builds small ONNX models, with no more than Debian's release of `onnx` has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper, numpy_helper

FLOAT, INT64, STRING, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING, TensorProto.BOOL


def node(op: str, inputs: str, outputs: str, **attributes: Any) -> Any:
    """`op` may start with its domain, and the names are separated by spaces."""
    domain, _, name = op.rpartition(".")
    given = {key: value for key, value in attributes.items() if value is not None}
    return helper.make_node(name, inputs.split(), outputs.split(), name=outputs.split()[0], domain=domain, **given)


def tensor(name: str, shape: Sequence[Any] | None = None, element: int = FLOAT) -> Any:
    return helper.make_tensor_value_info(name, element, shape)


def map_type(key: int) -> Any:
    """This is a map from the element type `key` to floats."""
    kind = TypeProto()
    kind.map_type.key_type, kind.map_type.value_type.tensor_type.elem_type = key, FLOAT
    return kind


def graph(nodes: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any],
          constants: Mapping[str, np.ndarray] | None = None) -> Any:
    weights = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    return helper.make_graph(nodes, "main", inputs, outputs, weights)


def model(nodes: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any],
          constants: Mapping[str, np.ndarray] | None = None, ml_opset: int = 3) -> Any:
    opsets = [helper.make_opsetid(*each) for each in (("", 17), ("ai.onnx.ml", ml_opset), ("com.microsoft", 1))]
    return helper.make_model(graph(nodes, inputs, outputs, constants), opset_imports=opsets, ir_version=8)
