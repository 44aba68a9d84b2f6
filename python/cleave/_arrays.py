"""What the native module needs to know of NumPy and its kin."""

import contextlib
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cleave._error import Error

Array: TypeAlias = NDArray[Any]

# DLPack's numbers for CUDA's plain and managed memory, and for its legacy default stream.
_CUDA = (2, 13)
_DEFAULT_STREAM = 1
_DLPACK_VERSION = (1, 0)


# These are the types of ml_dtypes that cleave takes. Each has DLPack's code times 256, plus the bits. cleave.h gives
# the codes of those below 16 bits.
_EXTENDED = {"bfloat16": 4 * 256 + 16} | {name: code * 256 + 8 for name, code in {
    "float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13, "float8_e8m0fnu": 14,
    "int2": 128, "uint2": 129, "int4": 130, "uint4": 131, "float4_e2m1fn": 132}.items()}


class _DTypes(dict[int, np.dtype[Any]]):
    """NumPy's type, by DLPack's code times 256, plus the bits."""

    def __missing__(self, key: int) -> np.dtype[Any]:
        name = next((name for name, each in _EXTENDED.items() if each == key), None)
        if name is None:
            code, bits = divmod(key, 256)
            plain = {0: f"int{bits}", 1: f"uint{bits}", 2: f"float{bits}", 6: "bool"}[code]
            return self.setdefault(key, np.dtype(plain))
        try:
            import ml_dtypes

            return self.setdefault(key, np.dtype(getattr(ml_dtypes, name)))
        except (AttributeError, ImportError):
            raise Error(f"NumPy has no {name} of its own; install or upgrade ml_dtypes", "unsupported") from None


DTYPES = _DTypes()


def adapt(name: str, value: Any, writable: bool) -> tuple[Any, int | None]:
    """A DLPack capsule or an array with a plain buffer, and the key of that array's real type if it has another."""
    try:
        if isinstance(value, np.generic) and not writable:
            value = np.asarray(value)
        if isinstance(value, np.ndarray) and value.dtype.name in _EXTENDED:
            return value.view(f"u{value.itemsize}"), _EXTENDED[value.dtype.name]
        if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
            return _capsule(value, writable), None
        # What is written to a converted copy would be lost.
        return (value if writable else _plain(np.asarray(value))), None
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"'{name}' cannot be used as a tensor: {error}") from error


def _capsule(value: Any, writable: bool) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        # DLPack says nothing of gradients, or of a negation that PyTorch has put off.
        if writable and (value.requires_grad or value.is_neg()):
            raise ValueError("it has a gradient or is a negated view, so it cannot be written to")
        value = value.detach().resolve_neg()
    elif writable and _says_read_only(value):
        raise ValueError("it is read-only, so it cannot be written to")
    # cleave waits for that stream, so the producer must put its work before it.
    is_cuda = hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA
    stream = {"stream": _DEFAULT_STREAM} if is_cuda else {}
    with on_its_gpu(value):
        try:
            # Only a versioned capsule can say that it is read-only.
            return value.__dlpack__(max_version=_DLPACK_VERSION, **stream)
        except TypeError:
            return value.__dlpack__(**stream)


def on_its_gpu(value: Any) -> contextlib.AbstractContextManager[Any]:
    """PyTorch exports a tensor only while its GPU is the current one."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or not value.is_cuda:
        return contextlib.nullcontext()
    switch: contextlib.AbstractContextManager[Any] = torch.cuda.device(value.device)
    return switch


def _says_read_only(value: Any) -> bool:
    """A producer whose capsules have no version may say so through another protocol."""
    for name in ("__array_interface__", "__cuda_array_interface__"):
        with contextlib.suppress(AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError):
            return bool(getattr(value, name)["data"][1])
    with contextlib.suppress(BufferError, RuntimeError, TypeError, ValueError), memoryview(value) as view:
        return view.readonly
    return False


def _plain(array: Array) -> Array:
    if array.dtype.kind == "O" and all(isinstance(item, str | bytes) for item in array.flat):
        encoded = [item.encode() if isinstance(item, str) else item for item in array.flat]
        array = np.array(encoded, "S").reshape(array.shape)
    if array.dtype.kind == "U":
        array = np.char.encode(array, "utf-8")
    if array.dtype.kind == "S":
        return np.frombuffer(array.tobytes(), np.uint8).reshape(*array.shape, array.itemsize)
    if array.dtype.kind not in "biuf" or array.dtype.char == "g" or array.dtype.isbuiltin == 2:
        raise TypeError(f"its elements are {array.dtype}, but cleave takes bools, integers, floats and strings")
    return np.asarray(array, array.dtype.name, order="C")
