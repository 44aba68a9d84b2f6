"""Where a model comes from."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from cleave._error import Error

File = str | os.PathLike[str]


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class _ExportedProgram(Protocol):
    @property
    def graph_signature(self) -> Any: ...


Model = File | bytes | _ModelProto | _ExportedProgram


@dataclass(frozen=True)
class Source:
    # Absolute for a file. Files that the model refers to are sought beside it.
    path: str
    content: bytes | None = None
    # Of the file, when it was opened.
    stamp: tuple[int, ...] | None = None

    def portable(self) -> "Source":
        """The same model, with its content, so that it opens where its file is not. A folder stays a path."""
        if self.content is not None or os.path.isdir(self.path):
            return self
        if self.stamp is None or _stamp(self.path) != self.stamp:
            raise Error(f"{self.path} has changed or gone since it was opened, so its session cannot be pickled; "
                        "open the session from the file's bytes")
        return Source(self.path, Path(self.path).read_bytes())


def source_of(model: Model | Source) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, str | os.PathLike):
        path = absolute(model)
        return Source(path, stamp=_stamp(path))
    if isinstance(model, bytes):
        return Source("<bytes>", model)
    if hasattr(model, "SerializeToString"):
        return Source("<ModelProto>", model.SerializeToString())
    if hasattr(model, "graph_signature"):
        import torch

        archive = io.BytesIO()
        torch.export.save(model, archive)
        return Source("<ExportedProgram>", archive.getvalue())
    raise Error(f"the model is of type {type(model).__name__}; give a path, bytes, an onnx.ModelProto or a "
                "torch.export.ExportedProgram")


def absolute(file: File) -> str:
    """It stays right when the current folder changes. Unlike `abspath`, it keeps a `..` that follows a link."""
    return str(Path(file).absolute())


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
