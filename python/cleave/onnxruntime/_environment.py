"""ONNX Runtime's settings for the whole process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cleave import _native
from cleave.onnxruntime._enums import OrtAllocatorType, OrtMemType
from cleave.onnxruntime._errors import Misuse
from cleave.onnxruntime._providers import CUDA, get_available_providers

# Programs compare this with the releases of ONNX Runtime, so it is the release whose API is followed.
API_VERSION = "1.32.0"


@dataclass
class Environment:
    """These apply to the sessions that are made after they are set."""

    has_fallback: bool = False
    seed: int | None = None
    shared_threads: int = 0


environment = Environment()


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def get_version_string() -> str:
    return API_VERSION


def get_build_info() -> str:
    return f"cleave {_native.version()}, standing in for ONNX Runtime {API_VERSION}"


def print_debug_info() -> None:
    print(f"{get_build_info()}. Its devices are {', '.join(_native.devices())}.")


def set_seed(seed: int) -> None:
    """Makes the random ops of later sessions repeatable. Their numbers differ from ONNX Runtime's."""
    environment.seed = int(seed)


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Sets the threads of the sessions whose `use_per_session_threads` is false."""
    environment.shared_threads = intra_op_num_threads


def set_default_logger_severity(severity: int) -> None:
    """cleave keeps no log. It reports through exceptions and the module `warnings`."""
    if not 0 <= severity <= 4:
        raise Misuse(f"the severity is {severity}, but must be from 0 to 4")


def set_default_logger_callback(callback: Callable[[int, str, str, str, str], None] | None, severity: int = 2) -> None:
    """cleave keeps no log, so it never calls the callback."""
    set_default_logger_severity(severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """cleave keeps no log."""


def enable_telemetry_events() -> None:
    """cleave sends no telemetry."""


def disable_telemetry_events() -> None:
    """cleave sends no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """cleave finds NVIDIA's libraries itself, when a GPU is first used."""


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """This only tunes ONNX Runtime's allocator, so any arguments are accepted."""

    def __init__(self, *settings: Any) -> None:
        self.settings = settings


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """cleave has an allocator of its own."""


def create_and_register_allocator_v2(provider: str, memory: OrtMemoryInfo, options: Mapping[str, str],
                                     arena: OrtArenaCfg | None) -> None:
    """cleave has an allocator of its own."""
