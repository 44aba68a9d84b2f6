from cleave.onnxruntime._binding import IOBinding
from cleave.onnxruntime._session import InferenceSession
from cleave.onnxruntime._values import OrtDevice, OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]
