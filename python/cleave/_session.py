from __future__ import annotations

import json
import os
import warnings
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Unpack

from cleave import _native
from cleave._arrays import Array
from cleave._error import Error, in_python_terms
from cleave._options import Options, Settings, settings_of
from cleave._source import Model, Source, source_of


@dataclass(frozen=True)
class Value:
    """What a model declares of a value. What it leaves unknown is None, and a size may be a symbol's name."""

    name: str
    dtype: str | None
    shape: list[int | str | None] | None
    is_sequence: bool = False
    is_optional: bool = False


class Stream:
    """A series of calls with a state of its own, and its session's code and weights."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._handle = _native.stream(session._handle)

    def run(self, inputs: Mapping[str, Any], outputs: Iterable[str] | None = None, *,
            out: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """As `Session.run`. A call that fails leaves the state as it was."""
        results = _native.run_stream(self._handle, inputs, out, _names(outputs), None)
        if _native.session_warnings(self._session._handle):
            warn(self._session._new_warnings())
        return results

    def iterate(self, inputs: Mapping[str, Any], value: str) -> Generator[Array, None, None]:
        """As `Session.iterate`. The state advances only if the run comes to its end."""
        return _values(self._session, _native.iterate_stream(self._handle, inputs, value))

    def state(self) -> dict[str, Array]:
        """Copies of what the next call will take, under their outputs' names."""
        return _native.state(self._handle)

    def reset(self) -> None:
        """Goes back to before the first call."""
        _native.reset(self._handle)

    def __reduce__(self) -> NoReturn:
        raise Error("a stream cannot be pickled; pickle its session and its state()", "unsupported")


class Session:
    """A model or a bundle that is ready to be called, by several threads at once.

    A model with ops that cannot run is refused at once. It is compiled by `prepare`, or else in the first call. A
    pickle holds the model and the options, but no compiled code and no state.
    """

    inputs: list[Value]
    outputs: list[Value]
    _shown_warnings: int

    def __init__(self, model: Model | Source, **options: Unpack[Options]) -> None:
        self.__setstate__((source_of(model), settings_of(options)))
        warn(_native.session_warnings(self._handle))

    def run(self, inputs: Mapping[str, Any], outputs: Iterable[str] | None = None, *,
            out: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Gives the outputs by name, as arrays that later runs never overwrite.

        Inputs are NumPy arrays, PyTorch tensors, others that speak DLPack, or what `numpy.asarray` takes. Outputs
        that `out` names are written to its arrays instead, and those that feed the state are left out. The GIL is
        released, and Ctrl-C stops the run. If `outputs` lists names, only those are computed.
        """
        results = _native.run_session(self._handle, inputs, out, _names(outputs), None)
        if _native.session_warnings(self._handle):
            warn(self._new_warnings())
        return results

    def prepare(self, outputs: Iterable[str] | None = None) -> None:
        """Compiles now for every size that the model leaves open, for calls that ask for these outputs or for all."""
        _native.prepare(self._handle, _names(outputs))
        warn(self._new_warnings())

    def iterate(self, inputs: Mapping[str, Any], value: str) -> Generator[Array, None, None]:
        """Yields a value of a loop's body in each iteration, such as a decoder's "token".

        The run pauses after each value until the next is asked for, and leaving the `for` ends it.
        """
        return _values(self, _native.iterate_session(self._handle, inputs, value))

    def stream(self) -> Stream:
        return Stream(self)

    def stats(self) -> dict[str, Any]:
        """What ran where so far, as `cleave run --stats` writes it. It needs `stats=True`."""
        return dict(json.loads(_native.stats(self._handle)))

    def trace(self) -> dict[str, Any]:
        """The calls so far as Chrome's trace events, for `json.dump` and Perfetto. It needs `trace=True`."""
        return dict(json.loads(_native.trace(self._handle)))

    def _new_warnings(self) -> list[str]:
        """Returns those that it has not returned before. A device may add one in any run."""
        messages = _native.session_warnings(self._handle)
        shown, self._shown_warnings = self._shown_warnings, len(messages)
        return messages[shown:]

    def __getstate__(self) -> tuple[Source, Settings]:
        return self._source.portable(), self._settings

    def __setstate__(self, state: tuple[Source, Settings]) -> None:
        self._source, self._settings = state
        self._handle = _native.session(os.fsencode(self._source.path), self._source.content, self._settings.native())
        self._shown_warnings = len(_native.session_warnings(self._handle))
        inputs, outputs = _native.signature(self._handle)
        self.inputs = [Value(*value) for value in inputs]
        self.outputs = [Value(*value) for value in outputs]


def _names(outputs: Iterable[str] | None) -> Iterable[str] | None:
    return [outputs] if isinstance(outputs, str) else outputs


def _values(session: Session, iteration: _native._Iteration) -> Generator[Array, None, None]:
    try:
        while (value := _native.next_value(iteration)) is not None:
            yield value
        warn(session._new_warnings())
    finally:
        _native.end_iteration(iteration)


def warn(messages: Iterable[str]) -> None:
    """They are blamed on the line that called this function's caller."""
    for message in messages:
        warnings.warn(f"cleave: {in_python_terms(message)}", RuntimeWarning, stacklevel=3)
