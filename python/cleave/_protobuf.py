"""Protobuf's wire format, so that the package can look into an ONNX file without `onnx`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Field(NamedTuple):
    number: int
    # This is an int for a varint, and a memoryview for anything else.
    value: Any
    # These are the field's own bytes, with its tag.
    encoded: memoryview


def fields(message: memoryview) -> Iterator[Field]:
    """Yields the message's fields without copying them. It raises ValueError if they are damaged."""
    at = 0
    while at < len(message):
        start = at
        tag, at = _read_varint(message, at)
        value: Any
        if tag & 7 == _VARINT:
            value, at = _read_varint(message, at)
        else:
            size, at = _read_varint(message, at) if tag & 7 == _DELIMITED else (_FIXED_BYTES.get(tag & 7, -1), at)
            if not 0 <= size <= len(message) - at:
                raise ValueError("the message is damaged")
            value, at = message[at:at + size], at + size
        yield Field(tag >> 3, value, message[start:at])


class Message:
    """Gives a message's fields by their numbers. One that is absent, or of another kind, has protobuf's default."""

    def __init__(self, encoded: memoryview) -> None:
        self._values: dict[int, list[Any]] = {}
        for number, value, _ in fields(encoded):
            self._values.setdefault(number, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._values

    def views(self, number: int) -> list[memoryview]:
        return [value for value in self._values.get(number, ()) if isinstance(value, memoryview)]

    def messages(self, number: int) -> list["Message"]:
        return [Message(view) for view in self.views(number)]

    def message(self, number: int) -> "Message":
        return Message([memoryview(b""), *self.views(number)][-1])

    def texts(self, number: int) -> list[str]:
        return [str(view, "utf-8", "replace") for view in self.views(number)]

    def text(self, number: int) -> str:
        return ["", *self.texts(number)][-1]

    def integers(self, number: int) -> list[int]:
        found = []
        for value in self._values.get(number, ()):
            found += [value] if isinstance(value, int) else _unpack(value)
        return [each - (1 << 64) if each >> 63 else each for each in found]

    def integer(self, number: int, default: int = 0) -> int:
        return [default, *self.integers(number)][-1]


def encode(number: int, value: int | str | bytes) -> bytes:
    """Encodes one field. Appending it to a message sets that field, or adds to it."""
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _DELIMITED) + _varint(len(content)) + content


def _read_varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at:at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise ValueError("the message is damaged")


def _unpack(packed: memoryview) -> list[int]:
    values, at = [], 0
    while at < len(packed):
        value, at = _read_varint(packed, at)
        values.append(value)
    return values


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
