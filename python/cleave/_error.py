import re
from typing import Literal

Kind = Literal["invalid", "unsupported", "run_failed", "interrupted", "bug"]

# The library's messages name the command line's flags. These are the keywords that do the same.
_KEYWORDS = {name: f"{name}=" for name in ("depth", "fix", "function", "memory", "place", "profile", "reference",
                                           "suffix", "weights")}
_KEYWORDS |= {"fallback": 'fallback="onnxruntime"', "plugin": "plugins=", "shape": "shapes="}
# What is in quotes is the user's own text.
_FLAG = re.compile(rf"(?<!\w)'[^'\n]*'|(?<!\S)--({'|'.join(_KEYWORDS)})(?=[\s,;:)]|\.?$|\.\s)")


def in_python_terms(message: str) -> str:
    return _FLAG.sub(lambda match: f"`{_KEYWORDS[match[1]]}`" if match[1] else match[0], message)


class Error(Exception):
    """Any failure of cleave's. `kind` says whose it is."""

    __module__ = "cleave"

    def __init__(self, message: str, kind: Kind = "invalid") -> None:
        super().__init__(in_python_terms(message))
        self.kind = kind
