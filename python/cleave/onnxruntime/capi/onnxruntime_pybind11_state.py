from cleave.onnxruntime._enums import *  # noqa: F403
from cleave.onnxruntime._environment import *  # noqa: F403
from cleave.onnxruntime._errors import *  # noqa: F403
from cleave.onnxruntime._header import ModelMetadata, NodeArg  # noqa: F401
from cleave.onnxruntime._providers import get_all_providers, get_available_providers  # noqa: F401
from cleave.onnxruntime._settings import RunOptions, SessionOptions  # noqa: F401
