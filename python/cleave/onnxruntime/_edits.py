"""Changes an ONNX model in memory, for the settings that bear on what it computes."""

import random
import struct
from collections.abc import Callable, Collection

from cleave._protobuf import Field, Message, encode, fields
from cleave._source import Source

_RANDOM_OPS = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def content_of(source: Source) -> bytes:
    return source.portable().content or b""


def with_initializers_as_inputs(source: Source, names: Collection[str]) -> Source:
    def edit_graph(graph: memoryview) -> bytes:
        def is_dropped(field: Field) -> bool:
            return field.number == 5 and Message(field.value).text(8) in names

        listed = {value.text(1) for value in Message(graph).messages(11)}
        kept = b"".join(field.encoded for field in fields(graph) if not is_dropped(field))
        return kept + b"".join(encode(11, encode(1, name)) for name in names if name not in listed)

    return Source(source.path, _edit(memoryview(content_of(source)), 7, edit_graph))


def with_seed(source: Source, seed: int) -> Source:
    """Gives each random op that has no seed one of its own, which follows from `seed`."""
    seeds = random.Random(seed)

    def edit_graph(graph: memoryview) -> bytes:
        return _edit(graph, 1, edit_node)

    def edit_node(encoded: memoryview) -> bytes:
        node = Message(encoded)
        edited = _edit(encoded, 5, lambda attribute: _edit(attribute, 6, edit_graph))
        if node.text(4) not in _RANDOM_OPS or any(each.text(1) == "seed" for each in node.messages(5)):
            return edited
        as_float = encode(20, 1) + b"\x15" + struct.pack("<f", seeds.randrange(1 << 24))
        return edited + encode(5, encode(1, "seed") + as_float)

    model = _edit(memoryview(content_of(source)), 7, edit_graph)
    return Source(source.path, _edit(memoryview(model), 25, lambda function: _edit(function, 7, edit_node)))


def _edit(message: memoryview, number: int, edit: Callable[[memoryview], bytes]) -> bytes:
    """Returns the message with `edit` applied to each of its messages of this number."""
    return b"".join(encode(number, edit(field.value)) if field.number == number and not isinstance(field.value, int)
                    else field.encoded for field in fields(message))
