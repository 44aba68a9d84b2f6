"""ONNX's backend API. It needs the package `onnx`, and the module itself is the backend.

    outputs = cleave.backend.prepare(model, "CPU").run([x])
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.numpy_helper
from onnx.backend import base

from cleave._error import Error
from cleave._native import devices
from cleave._options import Options
from cleave.onnxruntime import InferenceSession


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs = [value.name for value in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [value.name for value in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array. Outputs go by position and by name."""
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(self._inputs):
                raise Error(f"the model takes {len(self._inputs)} inputs, but {len(given)} were given")
            inputs = dict(zip(self._inputs, given))
        outputs: tuple[Any, ...] = self._outputs(*self._session.run(None, inputs))
        return outputs


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`device` is "CPU", "CUDA" or "CUDA:1". ONNX's test runner adds keywords, so only `Session`'s are read."""
        options: Any = {name: value for name, value in kwargs.items() if name in Options.__annotations__}
        return BackendRep(InferenceSession(model, device=device.lower(), **options))

    @classmethod
    def run_node(cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU",
                 outputs_info: Sequence[Any] | None = None, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, or a list for the node's inputs. `opset_version` defaults to ONNX's newest."""
        feed = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        declared = [onnx.helper.make_tensor_value_info(name, _element_type(value), np.shape(value))
                    for name, value in feed.items()]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = device.lower()
        return name == "cpu" or (name if ":" in name else f"{name}:0") in devices()


def _element_type(value: Any) -> int:
    return int(onnx.numpy_helper.from_array(np.empty(0, np.asarray(value).dtype)).data_type)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
