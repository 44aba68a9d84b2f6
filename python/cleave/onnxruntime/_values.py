"""ONNX Runtime's values, which lie on the host or on a CUDA device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cleave._arrays import Array
from cleave._onnx_types import dtype_of, element_name, number_of
from cleave.onnxruntime._cuda import DLPACK_CUDA, DeviceArray
from cleave.onnxruntime._errors import Misuse


def is_cuda(device_type: str) -> bool:
    if device_type not in ("cpu", "cuda", "gpu"):
        raise Misuse(f"the device type is '{device_type}', but cleave has only 'cpu' and 'cuda'", "unsupported")
    return device_type != "cpu"


class OrtDevice:
    def __init__(self, device_type: str, device_id: int) -> None:
        self._is_cuda, self._id = is_cuda(device_type), device_id

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(ort_device_name, device_id)

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        return int(self._is_cuda)


class OrtValue:
    """This holds a tensor, a list for a sequence, or None. A tensor on the host shares its NumPy array's memory."""

    def __init__(self, content: Array | DeviceArray | list[Any] | None) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0,
                            vendor_id: int = -1) -> OrtValue:
        if not isinstance(numpy_obj, np.ndarray):
            raise Misuse(f"expected a NumPy array, but found {type(numpy_obj).__name__}")
        if not is_cuda(device_type):
            return cls(numpy_obj.astype(object) if numpy_obj.dtype.kind in "SU" else np.asarray(numpy_obj, order="C"))
        array = DeviceArray.empty(device_id, numpy_obj.shape, numpy_obj.dtype)
        array.upload(numpy_obj)
        return cls(array)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise Misuse(f"elements of {data.dtype} cannot be read as {dtype}, which has another size")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu",
                                     device_id: int = 0, vendor_id: int = -1) -> OrtValue:
        dtype = dtype_of(element_type)
        return cls(DeviceArray.empty(device_id, shape, dtype) if is_cuda(device_type) else np.zeros(shape, dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        is_remote = data.__dlpack_device__()[0] == DLPACK_CUDA
        return cls(DeviceArray.from_dlpack(data) if is_remote else np.from_dlpack(data))

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | DeviceArray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list) and all(isinstance(item, np.ndarray) for item in self._content)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return "cuda" if isinstance(self._content, DeviceArray) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        return number_of(self._tensor().dtype.name)

    def data_type(self) -> str:
        if isinstance(self._content, list) and self._content:
            return f"seq({OrtValue(self._content[0]).data_type()})"
        return f"tensor({element_name(self.element_type())})"

    def tensor_size_in_bytes(self) -> int:
        return int(self._tensor().nbytes)

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, DeviceArray) else int(tensor.ctypes.data)

    def numpy(self) -> Array:
        tensor = self._tensor()
        return tensor.download() if isinstance(tensor, DeviceArray) else tensor

    def update_inplace(self, data: Array | OrtValue) -> None:
        tensor, array = self._tensor(), np.asarray(data)
        if array.size != math.prod(tensor.shape) or array.dtype != tensor.dtype:
            raise Misuse(f"the value is {tensor.dtype}{list(tensor.shape)}, but the new elements are "
                         f"{array.dtype}{list(array.shape)}")
        if isinstance(tensor, DeviceArray):
            tensor.upload(array)
        else:
            np.copyto(tensor, array.reshape(tensor.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def _tensor(self) -> Array | DeviceArray:
        if not isinstance(self._content, np.ndarray | DeviceArray):
            raise Misuse("the value is not a tensor")
        return self._content


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Copies each value of `src` into that of `dst`, through the host."""
    if len(src) != len(dst):
        raise Misuse(f"there are {len(src)} values to copy, but {len(dst)} to copy to")
    for source, target in zip(src, dst):
        target.update_inplace(source)
