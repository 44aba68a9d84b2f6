"""Writes a case for each model that is in Hugging Face's cache, for gpu_check.py. It downloads nothing.

Usage: gpu_models.py DIR [NAME...]. The expected results are ONNX Runtime's, on the processor. It prints JSON with
each case's absolute tolerance, or null for a model that is not there.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import jobs
import numpy as np
from jobs import MINILM, PIPER, VOICE, WHISPER, Feeds, hub

# A result may be off by this share of its largest element, since deep models add up their rounding errors.
TOLERANCE = 2e-3
Case = tuple[Path, Feeds, Feeds]


def one_call(path: str, feeds: Feeds) -> Case:
    run, _, outputs = jobs.opened("onnxruntime", path)
    return Path(path), feeds, dict(zip(outputs, run(feeds, outputs)))


def minilm() -> Case:
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 64))
    return one_call(hub(MINILM, "onnx/model.onnx"),
                    {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})


def piper() -> Case:
    return one_call(hub(PIPER, f"en/{VOICE}.onnx"), {
        "input": np.random.default_rng(0).integers(14, 60, (1, 41)), "input_lengths": np.array([41]),
        "scales": np.array([0, 1, 0], np.float32)})


def whisper_encoder() -> Case:
    return one_call(hub(WHISPER, "onnx/encoder_model.onnx"), {"input_features": jobs.speech()})


def whisper() -> Case:
    """The whole folder, with its token loop."""
    _, feeds, encoded = whisper_encoder()
    tokens = jobs.decoding("onnxruntime")(encoded["last_hidden_state"])[:32]
    feeds |= {"prompt": np.array([[50257, 50362]]), "max_new_tokens": np.array(len(tokens))}
    return Path(hub(WHISPER, "config.json")).parent, feeds, {"tokens": tokens[None]}


MODELS: dict[str, Callable[[], Case]] = {each.__name__: each for each in (minilm, piper, whisper_encoder, whisper)}


def write(name: str, folder: Path) -> float | None:
    try:
        model, feeds, expected = MODELS[name]()
    except (FileNotFoundError, ModuleNotFoundError):
        return None
    folder.mkdir()
    (folder / ("model" if model.is_dir() else "model.onnx")).symlink_to(model)
    np.savez(folder / "in_0.npz", **feeds)
    np.savez(folder / "out_0.npz", **expected)
    return TOLERANCE * max((float(np.abs(y).max()) for y in expected.values() if y.dtype.kind == "f"), default=0)


def main() -> None:
    # huggingface_hub reads this when it is first imported, which `hub` does.
    os.environ["HF_HUB_OFFLINE"] = "1"
    folder, *names = sys.argv[1:]
    if unknown := set(names) - MODELS.keys():
        sys.exit(f"there is no model {', '.join(sorted(unknown))}; choose from {', '.join(MODELS)}")
    print(json.dumps({name: write(name, Path(folder, name)) for name in names or MODELS}))


if __name__ == "__main__":
    main()
