"""Arrays in the memory of a CUDA device, which cleave reads and writes through DLPack."""

from __future__ import annotations

import ctypes
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from cleave._arrays import Array, on_its_gpu
from cleave.onnxruntime._errors import Misuse

DLPACK_CUDA = 2
_DLPACK_BFLOAT = 4


class _Address:
    """NumPy makes an array of the memory that this describes, and the array keeps `owner` alive."""

    def __init__(self, address: int, shape: Sequence[int], dtype: np.dtype[Any], owner: Any) -> None:
        self.owner = owner
        self.__array_interface__ = {"data": (address, False), "shape": tuple(shape), "typestr": f"|V{dtype.itemsize}",
                                    "version": 3}


def array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any], owner: Any = None) -> Array:
    """Views the memory without touching it."""
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    if not address or dtype.hasobject:
        raise Misuse("a buffer needs an address other than 0, and an element type other than strings")
    return np.asarray(_Address(address, shape, dtype, owner)).view(dtype)


class _TensorHead(ctypes.Structure):
    """These are the first fields of DLPack's DLTensor."""

    _fields_ = [("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32),
                ("rank", ctypes.c_int32), ("type_code", ctypes.c_uint8)]


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi))


class DeviceArray:
    """This is a dense array on a device. Unless it was made by `empty`, its memory is the caller's."""

    def __init__(self, device_id: int, address: int, shape: Sequence[int], dtype: np.dtype[Any],
                 owner: Any = None) -> None:
        self.device_id, self.address, self.shape, self.dtype = device_id, address, tuple(shape), dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self._owner = owner

    @staticmethod
    def empty(device_id: int, shape: Sequence[int], dtype: np.dtype[Any]) -> DeviceArray:
        if dtype.hasobject:
            raise Misuse("strings cannot be on a GPU")
        address = ctypes.c_uint64()
        _call_on(device_id, "cuMemAlloc_v2", ctypes.byref(address),
                 ctypes.c_size_t(max(math.prod(shape) * dtype.itemsize, 1)))
        array = DeviceArray(device_id, address.value, shape, dtype)
        release: Any = weakref.finalize(array, _call_on, device_id, "cuMemFree_v2", address)
        release.atexit = False
        return array

    @staticmethod
    def from_dlpack(tensor: Any) -> DeviceArray:
        """Shares a tensor's memory. NumPy reads its layout from a capsule that claims to be the host's."""
        with on_its_gpu(tensor):
            capsule = tensor.__dlpack__()
        head = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor"))
        device_id, head.device_type, head.device_id = head.device_id, 1, 0
        layout = np.from_dlpack(_Capsule(capsule))
        if not layout.flags.c_contiguous:
            raise Misuse("a tensor on a GPU must be contiguous")
        return DeviceArray(device_id, layout.ctypes.data, layout.shape, layout.dtype, layout)

    def upload(self, array: Array) -> None:
        source = np.ascontiguousarray(array)
        self._copy("cuMemcpyHtoDAsync_v2", self.address, source.ctypes.data)

    def download(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        self._copy("cuMemcpyDtoHAsync_v2", array.ctypes.data, self.address)
        return array

    def _copy(self, function: str, to: int, source: int) -> None:
        if self.nbytes:
            stream = _stream(self.device_id)
            _call_on(self.device_id, function, ctypes.c_void_p(to), ctypes.c_void_p(source),
                     ctypes.c_size_t(self.nbytes), stream)
            _call_on(self.device_id, "cuStreamSynchronize", stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device_id

    def __dlpack__(self, **unused: Any) -> Any:
        """NumPy makes the capsule as if for the host's memory, and its device is then corrected."""
        is_bfloat = self.dtype.name == "bfloat16"
        capsule = array_at(self.address, self.shape, np.dtype("u2") if is_bfloat else self.dtype, self).__dlpack__()
        head = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor"))
        head.device_type, head.device_id = self.__dlpack_device__()
        if is_bfloat:
            head.type_code = _DLPACK_BFLOAT
        return capsule


class _Capsule:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **unused: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def synchronize(device_id: int) -> None:
    _call_on(device_id, "cuCtxSynchronize")


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Misuse(f"there is no CUDA driver here: {error}") from None


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise Misuse(f"CUDA's {name} failed with error {status}", "run_failed")


@functools.cache
def _context(device_id: int) -> ctypes.c_void_p:
    """cleave and PyTorch use the device's primary context too."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", ctypes.byref(device), device_id)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@functools.cache
def _stream(device_id: int) -> ctypes.c_void_p:
    """Without flags, a stream's work waits for that of the default stream."""
    stream = ctypes.c_void_p()
    _call_on(device_id, "cuStreamCreate", ctypes.byref(stream), 0)
    return stream


def _call_on(device_id: int, name: str, *arguments: Any) -> None:
    _call("cuCtxPushCurrent_v2", _context(device_id))
    try:
        _call(name, *arguments)
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
