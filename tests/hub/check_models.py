"""Compares cleave with ONNX Runtime on public models. `scripts/test-hub` runs it."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, snapshot_download
from token_loop import greedy_tokens
from verdicts import VERDICTS

Arrays = dict[str, Any]
Case = tuple[Path, list[Arrays]]


def exported(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        import exports  # Only these models need PyTorch.

        getattr(exports, name)(path)
    return path


def minilm(_: Path) -> Case:
    def sentences(shape: tuple[int, int]) -> Arrays:
        ids = np.random.default_rng(0).integers(1000, 30000, shape)
        mask = np.ones_like(ids)
        mask[1:, -3:] = 0
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return Path(model), [sentences((1, 12)), sentences((3, 37))]


def piper(_: Path) -> Case:
    def phonemes(count: int) -> Arrays:
        ids = np.random.default_rng(0).integers(14, 60, (1, count))
        return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}

    model = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    return Path(model), [phonemes(9), phonemes(23)]


def distilgpt2(folder: Path) -> Case:
    prompts = [([464, 3139, 286, 4881, 318], 16), ([7454, 2402, 257], 8)]
    calls = [{"tokens": np.array(tokens), "limit": np.array(limit)} for tokens, limit in prompts]
    return exported("distilgpt2", folder), calls


def faster_rcnn(folder: Path) -> Case:
    shapes = [(1, 3, 240, 320), (1, 3, 200, 180)]
    calls = [{"images": np.random.default_rng(0).random(shape, np.float32)} for shape in shapes]
    return exported("faster_rcnn", folder), calls


def whisper(_: Path) -> Case:
    def clips(count: int) -> Arrays:
        features = np.random.default_rng(0).normal(0, 0.5, (count, 80, 3000)).astype(np.float32)
        return {"input_features": features, "prompt": np.tile([50257, 50362], (count, 1)),
                "max_new_tokens": np.array(12)}

    files = ["*config.json", "onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"]
    return Path(snapshot_download("Xenova/whisper-tiny.en", allow_patterns=files)), [clips(1), clips(2)]


MODELS: dict[str, Callable[[Path], Case]] = {
    case.__name__: case for case in (minilm, piper, distilgpt2, faster_rcnn, whisper)}


def difference(actual: Arrays, expected: Arrays) -> str:
    for name, wanted in expected.items():
        found = actual[name]
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            return f"'{name}' is {found.dtype}{list(found.shape)}, not {wanted.dtype}{list(wanted.shape)}"
        close = np.isclose(found, wanted, rtol=1e-3, atol=1e-4) if wanted.dtype.kind == "f" else found == wanted
        if not close.all():
            return f"'{name}' differs in {(~close).sum()} of {close.size}, by up to {abs(found - wanted).max()}"
    return ""


def oracle_of(model: Path) -> Callable[[Arrays], Arrays]:
    if model.is_dir():
        return lambda inputs: {"tokens": greedy_tokens(model, inputs)}
    options = onnxruntime.SessionOptions()
    # Its optimiser takes the first size of the decoder's growing cache for a constant, and then fails.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return lambda inputs: dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs)))


def check(name: str, cleave: list[str], folder: Path) -> str:
    """What went wrong, if anything. Each call follows the earlier ones, so the second runs with dynamic sizes."""
    model, calls = MODELS[name](folder)
    oracle = oracle_of(model)
    output = folder / f"{name}_out.npz"
    command = [cleave[0], "run", str(model), "-q", "-o", str(output), *cleave[1:]]
    for index, inputs in enumerate(calls):
        path = folder / f"{name}_in_{index}.npz"
        np.savez(path, **inputs)
        command += ["--inputs", str(path)]
        if status := subprocess.run(command, check=False).returncode:
            return f"call {index} exits with {status}"
        if problem := difference(np.load(output), oracle(inputs)):
            return f"call {index}: {problem}"
    return ""


def main() -> None:
    names = [*MODELS, *VERDICTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(names)}; the default is all")
    parser.add_argument("--cleave", required=True, help="the program")
    parser.add_argument("--folder", required=True, type=Path, help="keeps exported models, inputs and outputs")
    parser.add_argument("-d", "--device", default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(names):
        parser.error(f"there is no model {', '.join(unknown)}; choose from {', '.join(names)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in arguments.models or names:
        cleave = [arguments.cleave, "-d", arguments.device]
        if name in VERDICTS:
            problem, success = VERDICTS[name](cleave, arguments.folder), "the verdict is right"
        else:
            problem, success = check(name, cleave, arguments.folder), "matches ONNX Runtime"
        print(f"{name}: {problem or success}", flush=True)
        failed |= bool(problem)
    sys.exit(failed)


if __name__ == "__main__":
    main()
