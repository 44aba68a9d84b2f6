"""Reads what an ONNX file says about itself, in the terms in which ONNX Runtime reports it.

The numbers in this file and in _edits.py are those of the fields in onnx.proto.
"""

import contextlib
import mmap
from dataclasses import dataclass, field

from cleave._onnx_types import element_name
from cleave._protobuf import Message
from cleave._source import Source

Size = int | str | None
# ONNX Runtime reports this version for a model that states none.
_NO_VERSION = 2**63 - 1
# Before this IR version, every initializer had to be listed as an input.
_OVERRIDABLE_SINCE = 4


@dataclass(frozen=True)
class NodeArg:
    name: str
    # Such as "tensor(float)" or "seq(tensor(int64))".
    type: str
    shape: list[Size]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class Header:
    is_onnx: bool = False
    metadata: ModelMetadata = field(default_factory=ModelMetadata)
    inputs: dict[str, NodeArg] = field(default_factory=dict)
    outputs: dict[str, NodeArg] = field(default_factory=dict)
    initializers: set[str] = field(default_factory=set)
    overridable: dict[str, NodeArg] = field(default_factory=dict)
    # This has the denotation of each axis of each input.
    denotations: dict[str, list[str]] = field(default_factory=dict)
    # This has the keys of each output that a ZipMap makes, in the order of its columns.
    labels: dict[str, list[int] | list[str]] = field(default_factory=dict)
    has_external_data: bool = False


def read_header(source: Source) -> Header:
    """Gives an empty header for anything but an ONNX file. Opening the session says what is wrong with it."""
    with contextlib.suppress(OSError, RecursionError, ValueError):
        content = memoryview(source.content if source.content is not None else _map(source.path))
        if content[:1] == b"\x08":  # This is the tag of ir_version.
            return _read_model(Message(content))
    return Header()


def _map(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _read_model(model: Message) -> Header:
    graph = model.message(7)
    entries = {entry.text(1): entry.text(2) for entry in model.messages(14)}
    header = Header(7 in model, ModelMetadata(model.text(2), graph.text(2), model.text(4), model.text(6),
                                              graph.text(10), model.integer(5, _NO_VERSION), entries))
    for tensor in graph.messages(5):
        header.initializers.add(tensor.text(8))
        header.has_external_data |= tensor.integer(14) == 1
    for value in graph.messages(11):
        described = _read_value(value)
        if described.name not in header.initializers:
            header.inputs[described.name] = described
            header.denotations[described.name] = [axis.text(3) for axis in _axes(value.message(2))]
        elif model.integer(1) >= _OVERRIDABLE_SINCE:
            header.overridable[described.name] = described
    for described in map(_read_value, graph.messages(12)):
        header.outputs[described.name] = described
    if any("map(" in value.type or not value.type for value in header.outputs.values()):
        header.labels = _find_labels(graph)
    return header


def _read_value(value: Message) -> NodeArg:
    return NodeArg(value.text(1), _type_name(value.message(2)), list(map(_size, _axes(value.message(2)))))


def _type_name(kind: Message) -> str:
    if 1 in kind:
        return f"tensor({element_name(kind.message(1).integer(1))})"
    if 4 in kind:
        return f"seq({_type_name(kind.message(4).message(1))})"
    if 5 in kind:
        return f"map({element_name(kind.message(5).integer(1))},{_type_name(kind.message(5).message(2))})"
    return f"optional({_type_name(kind.message(9).message(1))})" if 9 in kind else ""


def _axes(kind: Message) -> list[Message]:
    present = kind.message(9).message(1) if 9 in kind else kind
    return present.message(1).message(2).messages(1)


def _size(axis: Message) -> Size:
    return axis.integer(1) if axis.integer(1, -1) >= 0 else axis.text(2) or None


def _find_labels(graph: Message) -> dict[str, list[int] | list[str]]:
    labels: dict[str, list[int] | list[str]] = {}
    for node in graph.messages(1):
        if node.text(4) == "ZipMap":
            for attribute in node.messages(5):
                if listed := attribute.texts(9) or attribute.integers(8):
                    labels[node.text(2)] = listed
        elif node.text(4) == "Identity" and node.text(1) in labels:
            labels[node.text(2)] = labels[node.text(1)]
    return labels
