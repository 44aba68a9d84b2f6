"""ONNX's backend API, under the name that ONNX Runtime gives it."""

from cleave.backend import is_compatible, prepare, supports_device
from cleave.backend import run_model as run

__all__ = ["is_compatible", "prepare", "run", "supports_device"]
