#!/usr/bin/env python3
"""Times whole decoders on cleave and on its peers, and prints a line of JSON for each measurement.

Usage: PYTHONPATH=build/python decoders.py [whisper] [smollm2]. bench/run --decoders installs what it needs. Each engine
has a process of its own, every core, and no compile cache. The ratio is the fastest peer's time over cleave's. Memory
is the process's peak. "differs" marks an engine whose first tokens are not those of the first peer.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import decoder_files as files
import jobs
import numpy as np

# Makes this many greedy tokens from the start, with nothing kept from an earlier call.
Generate = Callable[[int], list[int]]
CORES = len(os.sched_getaffinity(0))
WHISPER_PROMPT, WHISPER_TOKENS = [50257, 50362], 60
# A language model goes on repeating these 16 tokens, so no engine ends early, and all should agree.
PROMPT, FURTHER_TOKENS = np.tile(np.random.default_rng(1).integers(1000, 9000, 16), 16).tolist(), 64


def whisper_on_cleave(folder: Path) -> Generate:
    import cleave

    session, features = cleave.Session(folder, suffix="quantized"), jobs.speech()
    return lambda count: session.run({"input_features": features, "prompt": [WHISPER_PROMPT],
                                      "max_new_tokens": count})["tokens"][0].tolist()


def whisper_on_ctranslate2(folder: Path) -> Generate:
    import ctranslate2

    model = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=CORES)
    features = np.ascontiguousarray(jobs.speech())
    # It makes at most half of max_length tokens.
    return lambda count: model.generate(ctranslate2.StorageView.from_array(features), [WHISPER_PROMPT], beam_size=1,
                                        max_length=2 * count)[0].sequences_ids[0]


def whisper_on_onnxruntime(_folder: Path) -> Generate:
    encode, decode = jobs.whisper_encoder("onnxruntime", "_quantized"), jobs.decoding("onnxruntime", "_quantized")
    return lambda _count: decode(encode()).tolist()


def smollm2_on_cleave(folder: Path) -> Generate:
    import cleave

    session = cleave.Session(folder)
    return lambda count: session.run({"prompt": [PROMPT], "max_new_tokens": count})["tokens"][0].tolist()


def smollm2_on_genai(folder: Path) -> Generate:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": CORES}}}}))
    model = genai.Model(config)

    def generate(count: int) -> list[int]:
        settings = genai.GeneratorParams(model)
        settings.set_search_options(do_sample=False, max_length=len(PROMPT) + count)
        generator = genai.Generator(model, settings)
        generator.append_tokens(PROMPT)
        while not generator.is_done():
            generator.generate_next_token()
        return list(map(int, generator.get_sequence(0)[len(PROMPT):]))

    return generate


def smollm2_on_llama_cpp(file: Path) -> Generate:
    import llama_cpp

    model = llama_cpp.Llama(str(file), n_ctx=512, n_threads=CORES, n_threads_batch=CORES, verbose=False)

    def generate(count: int) -> list[int]:
        model.reset()
        tokens: list[int] = []
        while len(tokens) < count:
            model.eval(tokens[-1:] or PROMPT)
            # The package's own sampler would add its time to that of the engine.
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), (model.n_vocab(),))
            tokens.append(int(logits.argmax()))
        return tokens

    return generate


# For each model and engine: what gives its files, and what opens them. cleave comes last.
ENGINES: dict[str, dict[str, tuple[Callable[[], Path], Callable[[Path], Generate]]]] = {
    "whisper": {"ONNX Runtime": (files.whisper_onnx, whisper_on_onnxruntime),
                "CTranslate2": (files.whisper_ctranslate2, whisper_on_ctranslate2),
                "cleave": (files.whisper_onnx, whisper_on_cleave)},
    "smollm2": {"ONNX Runtime GenAI": (files.smollm2_onnx, smollm2_on_genai),
                "llama.cpp": (files.smollm2_gguf, smollm2_on_llama_cpp),
                "cleave": (files.smollm2_onnx, smollm2_on_cleave)},
}


def seconds_for(generate: Generate, count: int) -> float:
    start = time.perf_counter()
    made = len(generate(count))
    if made != count:
        raise RuntimeError(f"it made {made} tokens, and not {count}")
    return time.perf_counter() - start


def work(model: str, engine: str, path: str) -> dict[str, Any]:
    generate = ENGINES[model][engine][1](Path(path))
    timed = partial(seconds_for, generate)
    if model == "whisper":
        tokens = generate(WHISPER_TOKENS)
        times = {"whisper_int8": [timed(WHISPER_TOKENS) for _ in range(7)]}
    else:
        tokens = generate(1 + FURTHER_TOKENS)
        pairs = [(timed(1), timed(1 + FURTHER_TOKENS)) for _ in range(7)]
        times = {"smollm2_prompt": [first for first, _ in pairs],
                 "smollm2_tokens": [whole - first for first, whole in pairs]}
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    # With quantised activations two right engines may choose different words, so only the start is compared.
    return {"ms": {name: round(statistics.median(each) * 1e3, 1) for name, each in times.items()}, "peak_mib": peak,
            "tokens": tokens[:8]}


def prepare(model: str, engine: str) -> str:
    if model == "whisper":
        jobs.speech()
    return str(ENGINES[model][engine][0]())


def in_process(*words: str) -> Any:
    done = subprocess.run([sys.executable, __file__, *words], text=True, capture_output=True,
                          env=os.environ | {"CLEAVE_CACHE_DIR": ""})
    if done.returncode:
        raise RuntimeError((done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1][:200])
    return json.loads(done.stdout.splitlines()[-1])


def compare(model: str) -> list[dict[str, Any]]:
    """Gives a row for each measurement. It has no ratio if any engine fails, since that might be the fastest."""
    results, errors = {}, {}
    for engine in ENGINES[model]:
        try:
            results[engine] = in_process("--work", model, engine, in_process("--prepare", model, engine))
        except RuntimeError as error:
            errors[engine] = {"error": str(error)}
    if not results:
        sys.exit(f"no engine ran {model}: {errors}")
    first = next(iter(results.values()))
    rows = []
    for name in first["ms"]:
        engines = {engine: {"ms": got["ms"][name], "peak_mib": got["peak_mib"],
                            "differs": got["tokens"] != first["tokens"]} for engine, got in results.items()}
        peers = [figures["ms"] for engine, figures in engines.items() if engine != "cleave"]
        ratio = None if errors else round(min(peers) / engines["cleave"]["ms"], 2)
        rows.append({"decoder": name, "ratio": ratio, "engines": engines | errors})
    return rows


def main() -> None:
    if sys.argv[1:2] == ["--work"]:
        print(json.dumps(work(*sys.argv[2:])))
    elif sys.argv[1:2] == ["--prepare"]:
        print(json.dumps(prepare(*sys.argv[2:])))
    elif not set(sys.argv[1:]) <= set(ENGINES):
        sys.exit(__doc__)
    else:
        for model in sys.argv[1:] or ENGINES:
            for row in compare(model):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
