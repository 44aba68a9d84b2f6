#!/usr/bin/env python3
"""Prints what is said in an English WAV file.

It needs `pip install huggingface_hub tokenizers`, and downloads Whisper.
"""

import argparse
import sys
import wave
from pathlib import Path

import cleave
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "Xenova/whisper-tiny.en"
FILES = ["*config.json", "tokenizer.json", "onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"]
# Whisper hears 30 seconds at a time, as 80 bands of 25 ms windows that start 10 ms apart.
RATE, CLIP, WINDOW, HOP, BANDS = 16000, 30 * 16000, 400, 160, 80


def read_wav(path: Path) -> NDArray[np.float64]:
    """Gives one channel at RATE, between -1 and 1."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise wave.Error(f"its samples have {8 * file.getsampwidth()} bits, but 16 are needed")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
        count = len(frames) * RATE // file.getframerate()
    samples = frames.mean(axis=1) / 32768
    if count not in (0, len(samples)):
        samples = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    return np.array(samples[:count], np.float64)


def log_mel(clip: NDArray[np.float64]) -> NDArray[np.float32]:
    """Gives Whisper's input for one clip, with shape [1, BANDS, 3000]."""
    padded = np.pad(np.pad(clip, (0, CLIP - len(clip))), WINDOW // 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP]
    power = abs(np.fft.rfft(windows * np.hanning(WINDOW + 1)[:-1])) ** 2
    # Slaney's mel scale is linear up to 15 mels at 1 kHz, and logarithmic above. Each band is a triangle of area 1.
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / growth, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * growth))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    bands = np.array([np.interp(hertz, edges[i:i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(BANDS)])
    levels = np.log10(np.maximum(bands @ power.T, 1e-10))
    return np.array([(np.maximum(levels, levels.max() - 8) + 4) / 4], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav", type=Path, help="16-bit PCM, at any rate")
    path = parser.parse_args().wav
    try:
        samples = read_wav(path)
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"{path}: {str(error) or 'it ends too soon for a WAV file'}")

    folder = Path(snapshot_download(MODEL, allow_patterns=FILES))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From version 1 on, only a compiled tokenizer encodes and decodes.
        tokenizer = tokenizer.compile()
    prompt = [tokenizer.token_to_id(token) for token in ("<|startoftranscript|>", "<|notimestamps|>")]
    session = cleave.Session(folder)
    for start in range(0, len(samples), CLIP):
        features = log_mel(samples[start:start + CLIP])
        tokens = session.run({"input_features": features, "prompt": [prompt], "max_new_tokens": 224})["tokens"]
        print(tokenizer.decode(tokens[0].tolist()).strip())


if __name__ == "__main__":
    main()
