"""Writes the sample model and two inputs beside this file. Needs numpy and onnx.

The model measures how much fine detail an image has. A busy image goes through two more convolutions, and a calm one
through a cheap projection. The weights are random: the sample shows the split, and classifies nothing.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 18]>
branching_cnn (float[1, 3, 32, 32] image) => (float[1, 10] scores) <float limit = {0.1}> {
  stem = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, stem_w)
  features = Relu (stem)

  blurred = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (image)
  detail = Sub (image, blurred)
  strength = Abs (detail)
  energy = ReduceMean <keepdims = 0> (strength)
  busy = Greater (energy, limit)

  refined = If (busy) <
    then_branch = deep () => (float[1, 32, 16, 16] deep_out) {
      conv1 = Conv <pads = [1, 1, 1, 1]> (features, conv1_w)
      relu1 = Relu (conv1)
      conv2 = Conv <pads = [1, 1, 1, 1]> (relu1, conv2_w)
      deep_out = Relu (conv2)
    },
    else_branch = cheap () => (float[1, 32, 16, 16] cheap_out) {
      project = Conv (features, project_w)
      cheap_out = Relu (project)
    }>

  pooled = GlobalAveragePool (refined)
  flat = Flatten (pooled)
  logits = MatMul (flat, head_w)
  scores = Softmax (logits)
}
"""
WEIGHTS = {
    "stem_w": (16, 3, 3, 3),
    "conv1_w": (16, 16, 3, 3),
    "conv2_w": (32, 16, 3, 3),
    "project_w": (32, 16, 1, 1),
    "head_w": (32, 10),
}


def main() -> None:
    folder = Path(__file__).parent
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    for name, shape in WEIGHTS.items():
        weight = random.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype("float32"), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, folder / "model.onnx")

    shape = (1, 3, 32, 32)
    np.savez(folder / "busy.npz", image=random.random(shape, "float32"))
    np.savez(folder / "calm.npz", image=np.broadcast_to(np.linspace(0, 1, 32, dtype="float32"), shape))


if __name__ == "__main__":
    main()
