#!/usr/bin/env python3
"""Streams a chat model's answer to a question. It needs `pip install huggingface_hub tokenizers`.

Its first run downloads SmolLM2 and converts it to ONNX, for which it also needs
`pip install onnxruntime-genai onnx_ir torch transformers`.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

import cleave
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = ("<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
            "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n")


def export(folder: Path) -> None:
    checkpoint = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", checkpoint, "-o", str(folder),
                    "-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"], check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache/cleave-samples/smollm2",
                        help="where the converted model is kept")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 always takes the likeliest token")
    args = parser.parse_args()

    folder = args.folder
    if not (folder / "tokenizer.json").exists():
        export(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # A character may take several tokens, and the stream holds those back until it is whole.
    if hasattr(tokenizer, "compile"):  # From version 1 on, only a compiled tokenizer encodes and decodes.
        tokenizer = tokenizer.compile()
        text_of = DecodeStream(tokenizer, skip_special_tokens=True).step
    else:
        text_of = partial(DecodeStream(skip_special_tokens=True).step, tokenizer)
    inputs = {"prompt": [tokenizer.encode(TEMPLATE.format(args.question)).ids], "max_new_tokens": 256,
              "temperature": args.temperature}
    for token in cleave.Session(folder).iterate(inputs, "token"):
        print(text_of(int(token[0])) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
