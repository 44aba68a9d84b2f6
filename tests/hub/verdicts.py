"""Checks that `cleave verify` passes healthy public models, and names a fault that is planted in one."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

Arrays = dict[str, Any]


def verdict_of(cleave: list[str], model: str | Path, inputs: Arrays, folder: Path, *options: str) -> Any:
    path = folder / "verify_in.npz"
    np.savez(path, **inputs)
    command = [cleave[0], "verify", str(model), "--inputs", str(path), "--json", *cleave[1:], *options]
    return json.loads(subprocess.run(command, check=False, stdout=subprocess.PIPE).stdout)


def expect_match(verdict: Any) -> str:
    return "" if verdict["match"] else f"it is healthy, but '{verdict['first']['node']}' is blamed"


def noisy_piper() -> tuple[str, Arrays]:
    model = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    ids = np.random.default_rng(0).integers(14, 60, (1, 15))
    return model, {"input": ids, "input_lengths": np.array([15]), "scales": np.array([0.667, 1, 0.8], np.float32)}


def verify_piper(cleave: list[str], folder: Path) -> str:
    return expect_match(verdict_of(cleave, *noisy_piper(), folder))


def verify_faulty_piper(cleave: list[str], folder: Path) -> str:
    healthy, inputs = noisy_piper()
    model = onnx.load(healthy)
    node = [node for node in model.graph.node if node.op_type == "LeakyRelu"][6]
    node.attribute[0].f *= 1.1
    onnx.save(model, folder / "faulty_piper.onnx")
    first = verdict_of(cleave, folder / "faulty_piper.onnx", inputs, folder, "--against", healthy)["first"]
    return "" if first and first["node"] == node.name else f"the fault is in '{node.name}', but it found {first}"


def verify_kokoro(cleave: list[str], folder: Path) -> str:
    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    inputs = {"input_ids": np.array([[0, 50, 83, 54, 0]]), "style": style, "speed": np.array([2], np.float32)}
    return expect_match(verdict_of(cleave, model, inputs, folder))


def verify_minilm_int8(cleave: list[str], folder: Path) -> str:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 90))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return expect_match(verdict_of(cleave, model, inputs, folder))


# Each check returns what went wrong, if anything.
VERDICTS: dict[str, Callable[[list[str], Path], str]] = {
    check.__name__: check for check in (verify_piper, verify_faulty_piper, verify_kokoro, verify_minilm_int8)}
