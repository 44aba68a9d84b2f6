from typing import Any

import numpy as np

from cleave._onnx_types import dtype_name, number_of


class TypeHelper:
    """Converts ONNX Runtime's names of types, such as "tensor(float)"."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return np.dtype(_known(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, _known(ort_type))

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return number_of(_known(ort_type))

    @staticmethod
    def get_io_numpy_type_map(ort_session: Any) -> dict[str, Any]:
        return {value.name: TypeHelper.ort_type_to_numpy_type(value.type)
                for value in ort_session.get_inputs() + ort_session.get_outputs()}


def _known(ort_type: str) -> str:
    if not (name := dtype_name(ort_type)):
        raise ValueError(f"{ort_type} is not the type of a tensor")
    return name
