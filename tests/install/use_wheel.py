"""Uses an installed wheel on the sample in the current folder. scripts/test-wheel runs it in a minimal root."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import cleave
import numpy as np

assert shutil.which("dot") is None and not list(Path("/usr/lib").rglob("libLLVM*")), "this system is not minimal"


def command(*words: str) -> str:
    return subprocess.run([sys.executable, "-m", "cleave", *words], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


inputs = dict(np.load("busy.npz"))
wanted = cleave.Session("model.onnx", reference=True).run(inputs)["scores"]
np.testing.assert_allclose(cleave.Session("model.onnx").run(inputs)["scores"], wanted, rtol=1e-3, atol=1e-4)
assert cleave.devices() == ["cpu"]

assert "main.if0.then" in command("partition", "model.onnx", "-o", "regions")
for name, mark in {"svg": b"main.if0", "png": b"\x89PNG", "pdf": b"%PDF", "html": b"main.if0"}.items():
    command("viz", "model.onnx", "-o", f"split.{name}")
    assert mark in Path(f"split.{name}").read_bytes(), name
assert b"<svg" in cleave.partition("model.onnx").draw()

command("compile", "model.onnx", "-o", "model.cleave")
np.testing.assert_allclose(cleave.Session("model.cleave").run(inputs)["scores"], wanted, rtol=1e-3, atol=1e-4)

cleave.replace_onnxruntime()
import onnxruntime  # noqa: E402

np.testing.assert_allclose(onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0], wanted, 1e-3, 1e-4)

licences = " ".join(file.name for file in metadata.files("cleave-graph") or () if "licenses" in file.parts)
assert all(name in licences for name in ("libllvm", "libtbb", "libprotobuf", "libgvc")), licences
print("The wheel runs, splits, draws and compiles.")
