"""Writes first_step.npz: parameters, gradients and the state that Adam starts with."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(0)
arrays = {"state.0": np.array(0)}
for i, shape in enumerate([(4, 3), (3,)]):
    arrays[f"params.{i}"] = random.standard_normal(shape, "float32")
    arrays[f"gradients.{i}"] = random.standard_normal(shape, "float32")
    arrays[f"state.{i + 1}.0"] = arrays[f"state.{i + 1}.1"] = np.zeros(shape, "float32")
np.savez(Path(__file__).with_name("first_step.npz"), **arrays)
