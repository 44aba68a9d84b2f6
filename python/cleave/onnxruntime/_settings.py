"""The options of a session and of a run. Those that only tune ONNX Runtime are kept, and have no effect."""

from collections.abc import Sequence
from typing import Any, NoReturn

from cleave import _native
from cleave._arrays import Array
from cleave.onnxruntime._enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel
from cleave.onnxruntime._errors import Misuse, refuse
from cleave.onnxruntime._values import OrtValue


class SessionOptions:
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._initializers: dict[str, Array] = {}
        self._sizes_by_name: dict[str, int] = {}
        self._sizes_by_denotation: dict[str, int] = {}
        self._libraries: list[str] = []
        self._providers: list[tuple[str, dict[str, str]]] = []
        self._is_load_cancelled = False

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values):
            raise Misuse(f"there are {len(names)} names, but {len(values)} values")
        for name, value in zip(names, values):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(self, *files: Any) -> NoReturn:
        raise refuse("external data in memory; use add_external_initializers")

    def register_custom_ops_library(self, path: str) -> None:
        """Only the real ONNX Runtime can load it, so a session with these options needs the fallback."""
        self._libraries.append(path)

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._is_load_cancelled = value


def adopt(options: Any) -> SessionOptions:
    """Takes None, or the real ONNX Runtime's object, of which only the attributes can be read."""
    if isinstance(options, SessionOptions):
        return options
    adopted = SessionOptions()
    for name in SessionOptions.__annotations__:
        default = getattr(adopted, name)
        setattr(adopted, name, type(default)(int(getattr(options, name, default))) if isinstance(default, int)
                else getattr(options, name, default))
    return adopted


class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._switch = _native.switch()

    @property
    def terminate(self) -> bool:
        """Setting it ends the runs that have these options, and fails later ones until it is cleared."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            _native.throw_switch(self._switch)
        elif self._terminate:
            self._switch = _native.switch()
        self._terminate = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> NoReturn:
        raise refuse("LoRA adapters; give their weights as inputs")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Misuse(f"the options have no entry '{key}'")
    return entries[key]
