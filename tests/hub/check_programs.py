"""Runs public packages unchanged, on ONNX Runtime and after `cleave.replace_onnxruntime()`, and compares the results.

Each run has a process of its own. In cleave's, the real ONNX Runtime cannot be imported.
scripts/test-programs runs this.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np

SENTENCES = ["Only the branch that is taken runs.", "A cat sat on the mat, and looked at the birds for an hour."]
MINILM = "Xenova/all-MiniLM-L6-v2"
Results = dict[str, Any]


def hub(repository: str, *files: str) -> Path:
    """Returns the folder that holds the files."""
    from huggingface_hub import hf_hub_download

    paths = [Path(hf_hub_download(repository, file)) for file in files]
    return paths[0].parents[files[0].count("/")]


def minilm() -> Path:
    return hub(MINILM, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
               "onnx/model.onnx")


def speak(text: str) -> np.ndarray:
    from piper import PiperVoice, SynthesisConfig

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(hub("rhasspy/piper-voices", file, f"{file}.json") / file)
    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def piper(scratch: Path) -> Results:
    return {"audio": speak(" ".join(SENTENCES))}


def faster_whisper(scratch: Path) -> Results:
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    # The first of the two runs makes the recording, so both hear the same.
    if not (recording := scratch / "speech.npy").exists():
        speech = speak(SENTENCES[1])
        speech = np.interp(np.arange(0, len(speech), 22050 / 16000), np.arange(len(speech)), speech)
        np.save(recording, np.tile(np.pad(speech, 24000), 2).astype(np.float32))
    audio = np.load(recording)
    stamps = get_speech_timestamps(audio)
    assert len(stamps) == 2, stamps
    return {"stamps": stamps, "probabilities": get_vad_model()(audio[:len(audio) // 512 * 512])}


def magika(scratch: Path) -> Results:
    from magika import Magika

    root = Path(__file__).parents[2]
    found = Magika().identify_paths([root / name for name in ("README.md", "CMakeLists.txt", "bench/make.py",
                                                               "viz/main.js", "docs/guides/viewer.png")])
    return {"labels": [str(each.output.label) for each in found], "scores": np.array([each.score for each in found])}


def rapidocr(scratch: Path) -> Results:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    picture = Image.new("RGB", (900, 240), "white")
    for line, text in enumerate(SENTENCES):
        ImageDraw.Draw(picture).text((20, 40 + 90 * line), text, "black", ImageFont.load_default(30))
    found = RapidOCR()(np.asarray(picture))
    assert "branch" in found.txts[0], found.txts
    return {"texts": found.txts, "boxes": found.boxes, "scores": np.array(found.scores)}


def fastembed(scratch: Path) -> Results:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    return {"embeddings": np.array(list(TextEmbedding(MINILM, specific_model_path=str(minilm())).embed(SENTENCES)))}


def kokoro(scratch: Path) -> Results:
    """The model's vocoder starts from sine waves of a large, summed phase, and takes the phase of rounding noise.

    A change in an input's last bit therefore gives another waveform, in ONNX Runtime too. So only the length of its
    speech is compared, and then the waveform of a copy whose vocoder gets fixed noise in place of those waves.
    """
    import onnx
    from kokoro_onnx import Kokoro

    def speak_with(file: Path) -> np.ndarray:
        return np.asarray(Kokoro(str(file), str(voices)).create(SENTENCES[0], "plain", trim=False)[0])

    np.savez(voices := scratch / "voices.npz", plain=np.zeros((510, 1, 256), np.float32))
    original = hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx") / "onnx/model.onnx"
    if not (steady := scratch / "steady.onnx").exists():
        model = onnx.load(original)
        waves = next(node for node in model.graph.node if node.name == "/decoder/decoder/generator/Concat_3")
        noise = np.random.default_rng(0).standard_normal((1, 22, 50000), np.float32)
        model.graph.initializer.extend([onnx.numpy_helper.from_array(noise, "noise"),
                                        onnx.numpy_helper.from_array(np.zeros(3, np.int64), "origin")])
        readers_see, waves.output[0] = waves.output[0], "waves"
        after = list(model.graph.node).index(waves) + 1
        model.graph.node.insert(after, onnx.helper.make_node("Slice", ["noise", "origin", "sizes"], [readers_see]))
        model.graph.node.insert(after, onnx.helper.make_node("Shape", ["waves"], ["sizes"]))
        onnx.save(model, steady)
    audio = speak_with(steady)
    return {"samples": len(speak_with(original)), "audio": audio / np.abs(audio).max()}


def optimum(scratch: Path) -> Results:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(minilm())(SENTENCES, padding=True, return_tensors="pt")
    results = {}
    for binds in (False, True):
        model = ORTModelForFeatureExtraction.from_pretrained(minilm(), subfolder="onnx", file_name="model.onnx",
                                                             use_io_binding=binds)
        results[f"states, binding {binds}"] = model(**tokens).last_hidden_state.numpy()
    return results


# Each program has the absolute tolerance of its arrays. That of a waveform is the benchmark's for Piper.
PROGRAMS: dict[str, tuple[Callable[[Path], Results], float]] = {
    "piper": (piper, 2e-3), "faster_whisper": (faster_whisper, 1e-4), "magika": (magika, 1e-4),
    "rapidocr": (rapidocr, 1e-4), "fastembed": (fastembed, 1e-4), "kokoro": (kokoro, 2e-3), "optimum": (optimum, 1e-4)}


def run_one(name: str, engine: str, scratch: Path) -> None:
    if engine == "cleave":
        find: Any = PathFinder.find_spec
        finder: Any = PathFinder
        finder.find_spec = lambda name, *rest: None if name == "onnxruntime" else find(name, *rest)
        import cleave

        cleave.replace_onnxruntime()
    (scratch / engine).write_bytes(pickle.dumps(PROGRAMS[name][0](scratch)))
    assert sys.modules["onnxruntime"].InferenceSession.__module__.startswith(engine)


def compare(name: str) -> str:
    """Returns what it found, and raises an AssertionError for a failure."""
    results, seconds, largest = [], [], 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for engine in ("onnxruntime", "cleave"):
            start = time.monotonic()
            done = subprocess.run([sys.executable, __file__, name, "--run", engine, scratch], capture_output=True,
                                  text=True)
            assert done.returncode == 0, f"it fails on {engine}:\n{done.stderr[-3000:]}"
            seconds.append(time.monotonic() - start)
            results.append(pickle.loads(Path(scratch, engine).read_bytes()))
    for key, wanted in results[0].items():
        got = results[1][key]
        if isinstance(wanted, np.ndarray):
            np.testing.assert_allclose(got, wanted, 1e-3, PROGRAMS[name][1], err_msg=key, strict=True)
            largest = max(largest, float(np.abs(got - wanted).max()))
        else:
            assert got == wanted, f"{key}: {got} is not {wanted}"
    return f"agrees within {largest:.1e}; {seconds[0]:.0f} s on ONNX Runtime, {seconds[1]:.0f} s on cleave"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.names) - set(PROGRAMS):
        parser.error(f"there is no program {', '.join(unknown)}")
    if args.run:
        return run_one(args.names[0], args.run[0], Path(args.run[1]))
    failures = 0
    for name in args.names or PROGRAMS:
        try:
            print(f"{name}: {compare(name)}", flush=True)
        except AssertionError as error:
            failures += 1
            print(f"{name}: FAILED: {error}", flush=True)
    sys.exit(failures)


if __name__ == "__main__":
    main()
