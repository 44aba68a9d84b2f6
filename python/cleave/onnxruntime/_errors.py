"""ONNX Runtime's exceptions. Each is also a `cleave.Error`."""

from cleave._error import Error

__all__ = ["DeviceReset", "EPFail", "EngineError", "Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf",
           "ModelLoadCanceled", "ModelLoaded", "ModelRequiresCompilation", "NoModel", "NoSuchFile", "NotFound",
           "NotImplemented", "RuntimeException"]


class Fail(Error):
    """A run failed, or was terminated."""


class InvalidArgument(Error):
    """A call's inputs, outputs or options are wrong."""


class InvalidGraph(Error):
    """The model breaks ONNX's rules."""


class InvalidProtobuf(Error):
    """The file is not a model."""


class NoSuchFile(Error):
    """The model's file does not exist."""


class NotImplemented(Error):
    """The model or a setting is valid, but cleave cannot handle it."""


class ModelLoadCanceled(Error):
    """The options' flag for cancelling a load was set."""


class RuntimeException(Error):
    """cleave broke one of its own rules."""


# Programs name the following in their `except` clauses, but cleave never raises them.
class DeviceReset(Error): ...
class EPFail(Error): ...
class EngineError(Error): ...
class ModelLoaded(Error): ...
class ModelRequiresCompilation(Error): ...
class NoModel(Error): ...
class NotFound(Error): ...


class BadValue(InvalidArgument, ValueError):
    """This is raised where ONNX Runtime raises a ValueError."""


class BadType(InvalidArgument, TypeError):
    """This is raised where ONNX Runtime raises a TypeError."""


class Misuse(InvalidArgument, RuntimeError):
    """This is raised where ONNX Runtime raises a RuntimeError."""


def translate(error: Error, invalid: type[Error] = InvalidArgument) -> Error:
    """Returns the exception that ONNX Runtime would raise. `invalid` is the one for a user's mistake."""
    if type(error) is not Error:
        return error
    kinds: dict[str, type[Error]] = {"invalid": invalid, "unsupported": NotImplemented, "bug": RuntimeException}
    return kinds.get(error.kind, Fail)(str(error), error.kind)


def refuse(what: str) -> Error:
    return NotImplemented(f"cleave's stand-in for ONNX Runtime does not support {what}", "unsupported")
