"""ONNX Runtime's I/O binding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cleave._arrays import Array
from cleave._error import Error
from cleave._onnx_types import dtype_of
from cleave.onnxruntime._cuda import DeviceArray, array_at, synchronize
from cleave.onnxruntime._errors import Misuse
from cleave.onnxruntime._values import OrtValue, is_cuda

if TYPE_CHECKING:
    from cleave.onnxruntime._session import InferenceSession


@dataclass
class _Output:
    value: OrtValue
    # If this is false, each run gives a new value.
    is_buffer: bool
    # This is the GPU that a new value goes to, or None for the host.
    device_id: int | None = None


class IOBinding:
    """Holds a call's inputs, and the places for its outputs. A run reads a bound buffer as it is at that time."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int],
                   buffer_ptr: int) -> None:
        self.bind_ortvalue_input(name, _value_at(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        known = self._session.get_inputs() + self._session.get_overridable_initializers()
        if all(value.name != name for value in known):
            raise Misuse(f"the model has no input '{name}'; it has {', '.join(value.name for value in known)}")
        self._inputs[name] = ortvalue

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0, element_type: Any = None,
                    shape: Sequence[int] | None = None, buffer_ptr: int | None = None) -> None:
        if buffer_ptr is None:
            self._outputs[name] = _Output(OrtValue(None), False, device_id if is_cuda(device_type) else None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its `element_type` and its `shape`")
        else:
            self.bind_ortvalue_output(name, _value_at(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = _Output(ortvalue, True)

    def get_outputs(self) -> list[OrtValue]:
        return [output.value for output in self._outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(value.numpy()) if value.is_tensor() else value._content for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the inputs' devices. Without it, a run waits only for CUDA's default stream."""
        contents = [value._content for value in self._inputs.values()]
        for device_id in {content.device_id for content in contents if isinstance(content, DeviceArray)}:
            synchronize(device_id)

    def synchronize_outputs(self) -> None:
        """A run returns only when its outputs are written, so there is nothing to wait for."""

    def _run(self, session: InferenceSession, run_options: Any) -> None:
        if not self._outputs:
            raise Misuse("no output is bound; bind at least one")
        buffers = {name: output.value._tensor() for name, output in self._outputs.items() if output.is_buffer}
        try:
            results = session._run(list(self._outputs), self._inputs, run_options, buffers)
        except Error as error:
            # ONNX Runtime raises a plain RuntimeError here, whatever the cause.
            raise Misuse(str(error), error.kind) from None
        for output, result in zip(self._outputs.values(), results):
            if output.device_id is not None and isinstance(result, np.ndarray):
                output.value = OrtValue.ortvalue_from_numpy(result, "cuda", output.device_id)
            elif not output.is_buffer:
                output.value = OrtValue(result)


def _value_at(device_type: str, device_id: int, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    dtype, sizes = dtype_of(element_type), [int(size) for size in shape]
    if is_cuda(device_type):
        return OrtValue(DeviceArray(device_id, address, sizes, dtype))
    return OrtValue(array_at(address, sizes, dtype))
