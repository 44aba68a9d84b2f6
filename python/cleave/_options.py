"""From keywords to the library's options, which are the command line's."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from cleave import _fallback, _native
from cleave._arrays import Array
from cleave._error import Error
from cleave._source import File, absolute


@dataclass(frozen=True)
class DelegatedRegion:
    """A region, as a model of its own. The file lasts as long as the session."""

    name: str
    file: str
    inputs: list[str]
    outputs: list[str]


# It gives the outputs by name, or in the region's order.
Delegate = Callable[[dict[str, Array]], Mapping[str, Any] | Sequence[Any]]
DelegateFactory = Callable[[DelegatedRegion], Delegate]


class Options(TypedDict, total=False):
    """The keywords of `Session`, `partition` and `place`. None is the same as leaving one out."""

    function: str | None
    suffix: str | None
    shapes: Mapping[str, str | Sequence[int | None]] | None
    fix: Mapping[str, Any] | None
    weights: File | Sequence[File] | Mapping[str, Any] | None
    config: File | Mapping[str, Any] | None
    device: str | Sequence[str] | None
    place: Mapping[str, str | Sequence[str]] | None
    depth: int | None
    profile: File | None
    memory: Mapping[str, int | str] | None
    plugins: File | Sequence[File] | None
    delegates: Mapping[str, DelegateFactory] | None
    fallback: str | None
    threads: int | None
    timeout: float | None
    reference: bool | None
    any_size: bool | None
    stats: bool | None
    trace: bool | None


# These change the model, so they are needed to load it.
LOADING = frozenset({"function", "suffix", "shapes", "fix", "weights"})


@dataclass
class Settings:
    """Options in a form that pickles, and that does not change when the caller's objects do."""

    texts: list[tuple[str, str]] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    delegates: dict[str, DelegateFactory] = field(default_factory=dict)

    def native(self) -> _native._Options:
        options = _native.options()
        for name, text in self.texts:
            _native.set_option(options, name, os.fsencode(text))
        for name, value in self.constants.items():
            _native.fix_input(options, name, value)
        for name, factory in self.delegates.items():
            _native.add_delegate(options, name, _opener(factory), None)
        texts = dict(self.texts)
        if texts.get("fallback") == _fallback.NAME and _fallback.NAME not in self.delegates:
            engine = _fallback.OnnxRuntime(int(texts.get("threads", 0)))
            _native.add_delegate(options, _fallback.NAME, engine.open, engine.infer_types)
        return options


def settings_of(keywords: Mapping[str, Any]) -> Settings:
    settings = Settings()
    for keyword, value in keywords.items():
        if keyword not in Options.__annotations__:
            nearest = difflib.get_close_matches(keyword, Options.__annotations__, 1, 0)[0]
            raise Error(f"there is no option '{keyword}'. Did you mean '{nearest}'?")
        try:
            if value is not None:
                _add(settings, keyword, value)
        except (OSError, TypeError, ValueError) as error:
            raise Error(f"option '{keyword}': {error}") from error
    return settings


def _add(settings: Settings, keyword: str, value: Any) -> None:
    texts = settings.texts
    if keyword == "fix" or (keyword == "weights" and isinstance(value, Mapping)):
        for name, constant in _items(value):
            _add_constant(settings, name, constant)
    elif keyword == "weights":
        texts += [("weights", absolute(file)) for file in _several(value)]
    elif keyword == "shapes":
        texts += [("shape", f"{name}={_shape(shape)}") for name, shape in _items(value)]
    elif keyword == "config":
        texts.append(("config-json", json.dumps(dict(value)) if isinstance(value, Mapping) else _read(value)))
    elif keyword == "device":
        texts.append(("device", ",".join(_several(value))))
    elif keyword == "place":
        texts += [("place", f"{pattern}={','.join(_several(device))}") for pattern, device in _items(value)]
    elif keyword == "memory":
        texts += [("memory", f"{name}={size if isinstance(size, str) else f'{size}B'}") for name, size in _items(value)]
    elif keyword == "profile":
        texts.append(("profile", absolute(value)))
    elif keyword == "plugins":
        texts += [("plugin", _plugin(plugin)) for plugin in _several(value)]
    elif keyword == "delegates":
        settings.delegates.update(_items(value))
    else:
        texts.append((keyword.replace("_", "-"), json.dumps(value) if isinstance(value, bool) else str(value)))


def _add_constant(settings: Settings, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray | np.generic):
        settings.constants[name] = np.array(value)
    elif hasattr(value, "detach"):
        settings.constants[name] = value.detach().clone()
    elif hasattr(value, "__dlpack__"):
        settings.constants[name] = np.from_dlpack(value).copy()
    else:
        # As text, numbers take the element type that the model declares.
        settings.texts.append(("fix", f"{name}={json.dumps(value)}"))


def _items(value: Any) -> Iterable[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a dict by name, but found {type(value).__name__}")
    return value.items()


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _shape(shape: str | Sequence[int | None]) -> str:
    return shape if isinstance(shape, str) else "x".join("?" if size is None else str(size) for size in shape)


def _read(file: File) -> str:
    return os.fsdecode(Path(file).read_bytes())


def _plugin(plugin: File) -> str:
    is_name = isinstance(plugin, str) and "/" not in plugin and not plugin.endswith(".so")
    return str(plugin) if is_name else absolute(plugin)


def _opener(factory: DelegateFactory) -> _native._Open:
    def open_region(name: str, file: str, inputs: list[str], outputs: list[str]) -> Callable[[list[Array]], list[Any]]:
        delegate = factory(DelegatedRegion(name, file, list(inputs), list(outputs)))

        def run(arrays: list[Array]) -> list[Any]:
            results = delegate(dict(zip(inputs, arrays)))
            if isinstance(results, Mapping):
                return [results[output] for output in outputs]
            # An array would be taken apart into its rows.
            if not isinstance(results, list | tuple):
                raise TypeError(f"expected a dict or a list of the outputs, but found {type(results).__name__}")
            return list(results)

        return run

    return open_region
