import os
import unittest

from common import ECHO, script

DRIVER = os.environ.get("CLEAVE_TEST_CUDA_DRIVER")
SQUARE = """{"format": "cleave", "functions": {"main": {
  "inputs": [{"name": "x", "dtype": "float32", "shape": [256, 256]}],
  "nodes": [{"op": "MatMul", "inputs": ["x", "x"], "outputs": ["y"]}], "outputs": ["y"]}}}"""


@unittest.skipUnless(DRIVER, "needs the stand-in for CUDA's driver")
class OnTheStandIn(unittest.TestCase):
    def printed(self, text: str, model: str) -> str:
        return script(text, model, under=["env", f"LD_PRELOAD={DRIVER}", "OCL_ICD_VENDORS=/dev/null"])

    def test_a_pytorch_tensor_may_lie_on_a_gpu_that_is_not_the_current_one(self) -> None:
        """PyTorch's own CUDA code cannot run on the stand-in, so a module with the same rule takes its place."""
        self.assertEqual(self.printed("""
            import contextlib, sys, types
            import cleave, numpy as np
            from cleave.onnxruntime import OrtValue
            current = [0]

            @contextlib.contextmanager
            def device(index):
                current.append(index)
                yield
                current.pop()

            class Tensor:
                is_cuda, requires_grad, device = True, False, 1
                detach = resolve_neg = lambda self: self
                is_neg = lambda self: False
                __dlpack_device__ = lambda self: (2, 1)

                def __init__(self, *values):
                    self.value = OrtValue.ortvalue_from_numpy(np.array(values, "f"), "cuda", 1)

                def __dlpack__(self, **options):
                    if current[-1] != self.device:
                        raise BufferError("its GPU is not the current one")
                    return self.value.__dlpack__()

            sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor, cuda=types.SimpleNamespace(device=device))
            x, y = Tensor(1, 2, 3), Tensor(0, 0, 0)
            cleave.Session(sys.argv[1], device="cuda:1").run({"x": x}, out={"y": y})
            print(OrtValue.from_dlpack(y).numpy().tolist(), current)""", str(ECHO)), "[1.0, 2.0, 3.0] [0]\n")

    def test_a_warning_that_arises_in_a_run_is_shown_once(self) -> None:
        self.assertEqual(self.printed("""
            import ctypes, sys, warnings
            import cleave, numpy as np
            ctypes.CDLL(None).stand_in_break_cublas(True)
            session = cleave.Session(sys.argv[1].encode(), device="cuda:0")
            with warnings.catch_warnings(record=True) as shown:
                warnings.simplefilter("always")
                for runner in (session.stream(), session):
                    assert (runner.run({"x": np.ones((256, 256), "f")})["y"] == 256).all()
            print(["CUBLAS_STATUS_NOT_INITIALIZED" in str(each.message) for each in shown])""", SQUARE), "[True]\n")
