"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

import copy
import dataclasses
import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from cleave import _fallback
from cleave._error import Error
from cleave._options import Options
from cleave._session import Session, warn
from cleave._source import Model, Source, source_of
from cleave.onnxruntime import _errors
from cleave.onnxruntime._binding import IOBinding
from cleave.onnxruntime._edits import content_of, with_initializers_as_inputs, with_seed
from cleave.onnxruntime._engines import CleaveEngine, Engine, RealEngine
from cleave.onnxruntime._environment import environment
from cleave.onnxruntime._header import ModelMetadata, NodeArg, read_header
from cleave.onnxruntime._providers import Choice, Provider, ProviderOptions, choose
from cleave.onnxruntime._settings import RunOptions, SessionOptions, adopt
from cleave.onnxruntime._values import OrtValue

_TUNING_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
# These may change what a model computes, and the real ONNX Runtime could not obey them.
_CHANGING_KEYWORDS = {"config", "fix", "function", "plugins", "weights"}
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FALLBACK_ADVICE = '`fallback="onnxruntime"`'


class InferenceSession:
    """A `Session` with the methods of `onnxruntime.InferenceSession`. Further keywords are those of `Session`."""

    _engine: Engine
    _choice: Choice

    def __init__(self, path_or_bytes: Model, sess_options: Any = None, providers: Sequence[Provider] | None = None,
                 provider_options: ProviderOptions | None = None, **options: Unpack[Options]) -> None:
        try:
            self._source = source_of(path_or_bytes)
        except Error as error:
            raise _errors.BadType(str(error)) from None
        # Optimum and kokoro-onnx read these two.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = self._source.content
        self._sess_options = adopt(sess_options)
        if self._model_path is None and (folder := self._sess_options._entries.get(_DATA_FOLDER)):
            self._source = dataclasses.replace(self._source, path=os.path.join(folder, self._source.path))
        self._header = read_header(self._source)
        self._keywords: dict[str, Any] = {name: value for name, value in options.items()
                                          if name in Options.__annotations__}
        self._profiling_start = time.time_ns() if self._sess_options.enable_profiling else 0
        choice = choose(providers or self._sess_options._providers, provider_options)
        unknown = options.keys() - self._keywords.keys() - _TUNING_KEYWORDS
        warn([*choice.skipped, *(f"the keyword '{name}' is ignored" for name in sorted(unknown))])
        warn(self._open(choice))
        if self._sess_options.optimized_model_filepath:
            self._save_copy(self._sess_options.optimized_model_filepath)

    @property
    def session(self) -> Session:
        """This is the `cleave.Session` that runs the calls."""
        if not isinstance(self._engine, CleaveEngine):
            raise Error("the whole model runs on ONNX Runtime, so it has no session of cleave's", "unsupported")
        return self._engine.session

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any],
            run_options: Any = None) -> list[Any]:
        """The outputs of these names, or all. A sequence is a list of arrays, and an empty optional is None."""
        return self._run(output_names, input_feed, run_options, None)

    def run_with_ort_values(self, output_names: Sequence[str] | None, input_dict_ort_values: Mapping[str, OrtValue],
                            run_options: Any = None) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any],
                  callback: Callable[[list[Any], Any, str], Any], user_data: Any, run_options: Any = None) -> None:
        """Runs in a thread, which then calls `callback(outputs, user_data, error)`. The error is "" on success."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return _copies(self._engine.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _copies(self._engine.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _copies(self._header.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._header.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._choice.options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return copy.deepcopy(self._choice.options)

    def set_providers(self, providers: Sequence[Provider] | None = None,
                      provider_options: ProviderOptions | None = None) -> None:
        choice = choose(providers, provider_options)
        warn(choice.skipped)
        if choice.device != self._choice.device:
            warn(self._open(choice))
        else:
            self._choice = choice

    def enable_fallback(self) -> None:
        """ONNX Runtime would repeat a run on the CPU after a provider has failed. cleave reports the failure."""

    def disable_fallback(self) -> None:
        """See `enable_fallback`."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """These only tune ONNX Runtime's providers."""

    def get_tuning_results(self) -> list[dict[str, Any]]:
        return []

    def set_tuning_results(self, results: Sequence[Mapping[str, Any]], *, error_on_invalid: bool = False) -> None:
        """These only choose among ONNX Runtime's kernels."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """cleave captures no graph that is tied to a binding."""

    def create_ortvalue_from_shape_and_type(self, shape: Sequence[int], element_type: Any, device_type: str,
                                            device_id: int = 0, vendor_id: int = -1) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def end_profiling(self) -> str:
        """Writes the calls so far as Chrome's trace events, and returns the file's name."""
        if not self._profiling_start:
            return ""
        name = f"{self._sess_options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        Path(name).write_text(json.dumps(self.session.trace()["traceEvents"]))
        return name

    def _run(self, names: Sequence[str] | None, inputs: Mapping[str, Any], run_options: Any,
             buffers: Mapping[str, Any] | None) -> list[Any]:
        switch = run_options._switch if isinstance(run_options, RunOptions) else None
        try:
            if run_options is None or not run_options.terminate:
                return self._engine.run(names or None, inputs, buffers, switch)
        except Error as error:
            if error.kind != "interrupted" or switch is None:
                raise self._explain_run(error, names or (), inputs) from None
        raise _errors.Fail("the run was ended, since the terminate flag of its options is set", "interrupted")

    def _explain_run(self, error: Error, names: Sequence[str], inputs: Mapping[str, Any]) -> Error:
        known = self._engine.outputs
        if unknown := [name for name in names if name not in known]:
            return _errors.InvalidArgument(f"the model has no output '{unknown[0]}'; it has {', '.join(known)}")
        lacks_input = any(name not in inputs for name, value in self._engine.inputs.items()
                          if value.type.startswith("tensor"))
        return _errors.translate(error, _errors.BadValue if lacks_input else _errors.InvalidArgument)

    def _open(self, choice: Choice) -> list[str]:
        """Returns what the caller should be warned of."""
        if self._sess_options._is_load_cancelled:
            raise _errors.ModelLoadCanceled("the options' flag for cancelling the load is set", "interrupted")
        options = self._session_options(choice)
        engine: Engine
        warnings = []
        try:
            if self._sess_options._libraries:
                raise Error(f"only ONNX Runtime can load a library of its custom ops: see {_FALLBACK_ADVICE}",
                            "unsupported")
            engine = CleaveEngine(self._edited_source(), self._header, options)
        except Error as error:
            is_mistake = error.kind == "invalid" and self._header.is_onnx
            if options["fallback"] != _fallback.NAME or is_mistake or self._keywords.keys() & _CHANGING_KEYWORDS:
                raise self._explain_opening(error) from None
            engine, choice = RealEngine(self._source, self._sess_options), Choice()
            warnings.append(f"the whole model runs on ONNX Runtime, since {error}")
        self._engine, self._choice = engine, choice
        return warnings

    def _session_options(self, choice: Choice) -> dict[str, Any]:
        given = self._sess_options
        threads = given.intra_op_num_threads if given.use_per_session_threads else environment.shared_threads
        options = {"device": choice.device, "any_size": True, "threads": threads if threads > 0 else None,
                   "trace": given.enable_profiling or None,
                   "fallback": _fallback.NAME if environment.has_fallback else None} | self._keywords
        options["shapes"] = self._overridden_shapes() | dict(self._keywords.get("shapes") or {})
        options["fix"] = self._replaced_initializers() | dict(self._keywords.get("fix") or {})
        return options

    def _overridden_shapes(self) -> dict[str, list[int | None]]:
        by_name, by_denotation = self._sess_options._sizes_by_name, self._sess_options._sizes_by_denotation
        shapes = {name: [None if isinstance(size, int) else by_name.get(size or "", by_denotation.get(meaning.lower()))
                         for size, meaning in zip(value.shape, self._header.denotations[name])]
                  for name, value in self._header.inputs.items()}
        return {name: shape for name, shape in shapes.items() if any(size is not None for size in shape)}

    def _replaced_initializers(self) -> dict[str, Any]:
        """One set of options may serve several models, so a name that this model lacks is no mistake."""
        return {name: array for name, array in self._sess_options._initializers.items()
                if name in self._header.initializers}

    def _edited_source(self) -> Source:
        source = self._source
        if replaced := self._replaced_initializers():
            source = with_initializers_as_inputs(source, replaced)
        if environment.seed is not None and self._header.is_onnx:
            source = with_seed(source, environment.seed)
        return source

    def _explain_opening(self, error: Error) -> Error:
        if self._model_path is not None and not os.path.exists(self._model_path):
            return _errors.NoSuchFile(str(error))
        advice = f"{_FALLBACK_ADVICE} or `cleave.replace_onnxruntime(fallback=True)`"
        return _errors.translate(Error(str(error).replace(_FALLBACK_ADVICE, advice), error.kind),
                                 _errors.InvalidGraph if self._header.is_onnx else _errors.InvalidProtobuf)

    def _save_copy(self, path: str) -> None:
        """cleave optimises only what it compiles, so the file is the model as it was given."""
        if self._header.has_external_data or not self._header.is_onnx or str(path).endswith(".ort"):
            raise _errors.refuse("optimized_model_filepath, except to copy one ONNX file to another")
        if not (self._model_path and os.path.exists(path) and os.path.samefile(path, self._model_path)):
            Path(path).write_bytes(content_of(self._source))


def _copies(values: Mapping[str, NodeArg]) -> list[NodeArg]:
    return [NodeArg(value.name, value.type, list(value.shape)) for value in values.values()]
