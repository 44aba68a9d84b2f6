"""The three ways to name an element type: ONNX's number, ONNX Runtime's name, and NumPy's name."""

from typing import Any

import numpy as np

from cleave._arrays import Array

# ONNX's number for a type is its position here.
_NAMES = [("undefined", ""), ("float", "float32"), ("uint8", "uint8"), ("int8", "int8"), ("uint16", "uint16"),
          ("int16", "int16"), ("int32", "int32"), ("int64", "int64"), ("string", "object"), ("bool", "bool"),
          ("float16", "float16"), ("double", "float64"), ("uint32", "uint32"), ("uint64", "uint64"),
          ("complex64", "complex64"), ("complex128", "complex128"), ("bfloat16", "bfloat16"),
          ("float8e4m3fn", "float8_e4m3fn"), ("float8e4m3fnuz", "float8_e4m3fnuz"), ("float8e5m2", "float8_e5m2"),
          ("float8e5m2fnuz", "float8_e5m2fnuz"), ("uint4", "uint4"), ("int4", "int4"),
          ("float4e2m1", "float4_e2m1fn"), ("float8e8m0", "float8_e8m0fnu"), ("uint2", "uint2"), ("int2", "int2")]
_FIRST_OF_ML_DTYPES = 16
STRINGS = "tensor(string)"


def element_name(number: int) -> str:
    return _NAMES[number if 0 <= number < len(_NAMES) else 0][0]


def number_of(dtype: str | None) -> int:
    """Takes NumPy's name. It gives 0, which is ONNX's UNDEFINED, for any other."""
    return next((number for number, names in enumerate(_NAMES) if names[1] == dtype), 0)


def tensor_type(dtype: str | None) -> str:
    """Turns "float32" into "tensor(float)"."""
    return f"tensor({element_name(number_of(dtype))})"


def dtype_name(type_name: str) -> str:
    """Turns "tensor(float)" into "float32", and what is not a tensor into ""."""
    return next((dtype for name, dtype in _NAMES if type_name == f"tensor({name})"), "")


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """Takes ONNX's number, or anything that `numpy.dtype` takes."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 0 < element_type < len(_NAMES):
        raise ValueError(f"{element_type} is not one of ONNX's element types")
    if element_type < _FIRST_OF_ML_DTYPES:
        return np.dtype(_NAMES[element_type][1])
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, _NAMES[element_type][1]))


def decode_strings(encoded: Array) -> Array:
    """Turns UTF-8 bytes along the last axis, padded with zeros, into an array of `str` objects."""
    if encoded.size == 0:
        return np.full(encoded.shape[:-1], "", object)
    texts = np.ascontiguousarray(encoded).view(f"S{encoded.shape[-1]}").ravel().tolist()
    return np.array([text.decode() for text in texts], object).reshape(encoded.shape[:-1])
