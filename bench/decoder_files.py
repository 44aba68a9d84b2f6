"""Converts Whisper tiny.en and SmolLM2-135M to the form that each engine reads. Each file is written once."""

from __future__ import annotations

import ctypes
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jobs import WHISPER, made

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def snapshot(repo: str, *patterns: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(repo, allow_patterns=["*.json", "*.txt", *patterns]))


def converted(name: str, write: Callable[[Path], Any]) -> Path:
    """A conversion that fails leaves nothing that a later run would take for its result."""
    def write_whole(path: Path) -> None:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch) / name)
            (Path(scratch) / name).rename(path)

    return made(name, write_whole)


def whisper_onnx() -> Path:
    return snapshot(WHISPER, "onnx/encoder_model_quantized.onnx", "onnx/decoder_model_merged_quantized.onnx")


def whisper_ctranslate2() -> Path:
    def write(path: Path) -> None:
        from ctranslate2.converters import TransformersConverter

        checkpoint = snapshot("openai/whisper-tiny.en", "model.safetensors")
        TransformersConverter(str(checkpoint)).convert(str(path), quantization="int8")

    return converted("whisper_ctranslate2", write)


def smollm2_onnx() -> Path:
    def write(path: Path) -> None:
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu",
                        "-i", snapshot(SMOLLM2, "model.safetensors"), "-o", path, "-c", path.parent / "cache",
                        "--extra_options", "hf_token=false"], check=True, stdout=sys.stderr)

    return converted("smollm2_int4", write)


def write_gguf(checkpoint: Path, path: Path) -> None:
    """Writes a Llama checkpoint in float16."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((checkpoint / "config.json").read_text())
    vocabulary = json.loads((checkpoint / "vocab.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        array = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where the checkpoint pairs the two halves of a head.
            array = array.reshape(-1, 2, half_head, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)),
                          array.astype("float16") if array.ndim == 2 else array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def smollm2_gguf() -> Path:
    def write(path: Path) -> None:
        import llama_cpp

        wide = path.with_name("float16.gguf")
        write_gguf(snapshot(SMOLLM2, "model.safetensors"), wide)
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
        if llama_cpp.llama_model_quantize(bytes(wide), bytes(path), ctypes.byref(settings)) != 0:
            raise RuntimeError("llama.cpp could not quantise the model")

    return converted("smollm2_q4_0.gguf", write)
