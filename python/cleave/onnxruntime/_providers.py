"""From ONNX Runtime's execution providers to cleave's devices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cleave import _native
from cleave.onnxruntime._errors import BadValue, refuse

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]
ProviderOptions = Sequence[Mapping[str, Any]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    has_cuda = any(device.startswith("cuda:") for device in _native.devices())
    return [CUDA, CPU] if has_cuda else [CPU]


@dataclass
class Choice:
    # This is None for the CPU.
    device: str | None = None
    # These are the options of each provider in use, in order of preference.
    options: dict[str, dict[str, str]] = field(default_factory=lambda: {CPU: {}})
    # This has a sentence for each provider that was passed over.
    skipped: list[str] = field(default_factory=list)


def choose(providers: Sequence[Provider] | None, settings: ProviderOptions | None) -> Choice:
    """Chooses the first provider that is here."""
    providers = [providers] if isinstance(providers, str) else providers or []
    if settings and len(settings) != len(providers):
        raise BadValue("`providers` and `provider_options` must be lists of the same length")
    skipped: list[str] = []
    for index, provider in enumerate(providers):
        name, given = (provider, settings[index] if settings else {}) if isinstance(provider, str) else provider
        if name == CPU:
            break
        options = {"device_id": "0"} | {key: str(value) for key, value in (given or {}).items()}
        device = f"cuda:{options['device_id']}"
        if name == CUDA and device in _native.devices():
            # cleave would not wait for the work on that stream.
            if options.get("user_compute_stream", "0") != "0":
                raise refuse("the provider option user_compute_stream")
            return Choice(device, {CUDA: options, CPU: {}}, skipped)
        reason = f"there is no {device} here" if name == CUDA else f"cleave has only {CUDA} and {CPU}"
        skipped.append(f"{name} is skipped: {reason}")
    return Choice(skipped=skipped)
