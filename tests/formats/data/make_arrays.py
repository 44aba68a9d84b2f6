"""Writes the tensor files in this folder with NumPy, so that the readers are tested on another writer's bytes."""

from pathlib import Path

import numpy as np

folder = Path(__file__).parent
grid = np.arange(24).reshape(2, 3, 4)
np.savez_compressed(
    folder / "layouts.npz",
    plain=grid.astype("float32"),
    fortran=np.asfortranarray(grid.astype("int16")),
    big_endian=grid.astype(">f8"),
    half=grid.astype("float16"),
    flag=np.array(True),
    empty=np.zeros((0, 2), "uint8"),
)
np.save(folder / "grid.npy", grid.astype("float32"))
np.save(folder / "text.npy", np.array(["a"]))
