"""With ONNX, ONNX Runtime, and programs that were written for that."""

import shutil
import subprocess
import sys
import tempfile
import unittest
import unittest.mock
import wave
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import cleave
import numpy as np
from common import CNN, GATE, ROOT, assert_close, assert_same, gate, needs, python, script

X = np.array([[1, 2], [3, -4]], np.float32)


def sequence_model() -> Any:
    """Appends `x` to the sequence `past`."""
    from onnx import TensorProto, helper

    inputs = [helper.make_tensor_sequence_value_info("past", TensorProto.FLOAT, [2, 2]),
              helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, 2])]
    output = helper.make_tensor_sequence_value_info("all", TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node("SequenceInsert", ["past", "x"], ["all"])], "append", inputs, [output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class Interface(unittest.TestCase):
    def test_it_takes_onnx_runtimes_arguments(self) -> None:
        options = cleave.SessionOptions()
        options.intra_op_num_threads = 1
        providers: Any = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 99}),
                          "CPUExecutionProvider"]
        with self.assertWarnsRegex(RuntimeWarning, "cuda:99"):
            session = cleave.InferenceSession(GATE.read_bytes(), sess_options=options, providers=providers)
        self.assertEqual(session.get_providers(), ["CPUExecutionProvider"])
        self.assertEqual(session.get_inputs(), [cleave.NodeArg("x", "tensor(float)", ["batch", 2])])
        for names in (None, [], ["y"]):
            (y,) = session.run(names, {"x": X})
            assert_same(y, gate(X))
        with self.assertRaisesRegex(cleave.Error, "no output 'z'"):
            session.run(["z"], {"x": X})

    def test_sequences_are_lists(self) -> None:
        session = cleave.InferenceSession(sequence_model())
        self.assertEqual(session.get_outputs()[0].type, "seq(tensor(float))")
        for past in ([], [X, 2 * X]):
            (got,) = session.run(None, {"past": past, "x": -X})
            assert_same(np.stack(got), np.stack([*past, -X]))

    def test_the_backend_runs_nodes_and_models(self) -> None:
        import cleave.backend
        import onnx

        outputs = cleave.backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["c"]), [X, X.T], opset_version=17)
        assert_same(outputs[0], X - X.T)
        outputs_by_name: Any = cleave.backend.run_model(sequence_model(), [[X], -X])
        assert_same(outputs_by_name["all"][1], -X)
        self.assertTrue(cleave.backend.supports_device("CPU"))
        self.assertFalse(cleave.backend.supports_device("CUDA:99"))


class Spectrum(unittest.TestCase):
    def test_negative_real_bins_have_the_signs_of_onnx_runtime(self) -> None:
        from onnx_models import model, node, tensor

        # The expected signs are those that BesideOnnxRuntime finds where that engine is installed.
        for length in (16, 20):
            file = model([node("DFT", "x", "y", onesided=1)], [tensor("x", [40, length, 1])], [tensor("y")])
            x = np.random.default_rng(length).standard_normal((40, length, 1), np.float32)
            (y,) = cleave.InferenceSession(file.SerializeToString()).run(None, {"x": x})
            first, middle = (np.fft.rfft(x[..., 0])[:, at].real < 0 for at in (0, -1))
            assert_same(y[:, 0, 1] > 0, first & (length == 20))
            if length == 16:
                assert_same(y[:, -1, 1] > 0, middle & (x[:, 1::2, 0].sum(1) > 0))


@needs("onnxruntime")
class BesideOnnxRuntime(unittest.TestCase):
    def test_the_real_bins_of_a_spectrum_have_its_phases(self) -> None:
        import onnxruntime
        from onnx_models import model, node, tensor

        # Unless the length is a power of two, its signs follow one rule only in a first bin that is large.
        for length, bins, offset in ((16, [0, 8], 0), (512, [0, 256], 0), (20, [0], 2), (400, [0], 2), (15, [0], 2)):
            file = model([node("DFT", "x", "y", onesided=1)], [tensor("x", [40, length, 1])], [tensor("y")])
            x = np.random.default_rng(length).standard_normal((40, length, 1), np.float32) - offset
            ours, theirs = (engine.InferenceSession(file.SerializeToString()).run(None, {"x": x})[0][:, bins]
                            for engine in (cleave, onnxruntime))
            negative = theirs[..., 0] < 0
            self.assertTrue(negative.any())
            assert_same(ours[negative][:, 1] > 0, theirs[negative][:, 1] > 0)
            self.assertLess(abs(ours[..., 1]).max(), 1e-8)

    def test_it_describes_a_model_alike(self) -> None:
        import onnxruntime

        for model in (str(CNN), sequence_model().SerializeToString()):
            ours, theirs = ([(value.name, value.type, value.shape) for value in each.get_inputs() + each.get_outputs()]
                            for each in (cleave.InferenceSession(model), onnxruntime.InferenceSession(model)))
            self.assertEqual(ours, theirs)

    def test_it_runs_one_branch_as_a_delegate(self) -> None:
        import onnxruntime

        runs = []

        def factory(region: cleave.DelegatedRegion) -> Any:
            engine = onnxruntime.InferenceSession(region.file, providers=["CPUExecutionProvider"])

            def run(inputs: dict[str, np.ndarray]) -> Any:
                runs.append(region.name)
                return engine.run(region.outputs, inputs)

            return run

        session = cleave.Session(CNN, delegates={"ort": factory}, config={"regions": {"main.if0.then": "ort"}})
        whole = onnxruntime.InferenceSession(CNN)
        for name in ("busy", "calm", "busy"):
            inputs = dict(np.load(CNN.parent / f"{name}.npz"))
            assert_close(session.run(inputs)["scores"], whole.run(None, inputs)[0])
        self.assertEqual(runs, ["main.if0.then"] * 2)


class ImportOrder(unittest.TestCase):
    def check(self, *packages: str) -> None:
        for order in (["cleave", *packages], [*packages, "cleave"]):
            printed = script("""
                import importlib, sys, numpy
                model, *order = sys.argv[1:]
                modules = {name: importlib.import_module(name) for name in order}
                feed = {"image": numpy.ones((1, 3, 32, 32), "float32")}
                for name, module in modules.items():
                    if name == "onnx":
                        module.checker.check_model(module.load(model), full_check=True)
                    elif name == "torch":
                        assert (module.ones(99, 99) @ module.ones(99)).sum() == 99 * 99
                    elif name == "numba":
                        assert module.njit(lambda x: 2 * x)(21) == 42
                    else:
                        assert abs(module.InferenceSession(model).run(None, feed)[0].sum() - 1) < 1e-4
                print("done")""", CNN, *order)
            self.assertEqual(printed, "done\n")

    def test_with_onnx(self) -> None:
        self.check("onnx")

    @needs("onnxruntime", "torch", "numba")
    def test_with_onnx_runtime_torch_and_numba(self) -> None:
        self.check("onnx", "onnxruntime", "torch", "numba")


@needs("silero_vad", "torch", "onnxruntime")
class Silero(unittest.TestCase):
    def setUp(self) -> None:
        if shutil.which("espeak-ng") is None:
            self.skipTest("needs espeak-ng")
        self.wav = Path(self.enterContext(tempfile.TemporaryDirectory()), "speech.wav")
        subprocess.run(["espeak-ng", "-w", self.wav, "Only the branch that is taken runs"], check=True)
        with wave.open(str(self.wav)) as file:
            self.rate, speech = file.getframerate(), np.frombuffer(file.readframes(file.getnframes()), "<i2")
        self.seconds = len(np.trim_zeros(speech)) / self.rate
        self.samples = np.tile(np.pad(np.trim_zeros(speech), self.rate), 2)

    def test_its_own_wrapper_works_with_cleave_in_onnx_runtimes_place(self) -> None:
        import silero_vad
        import torch

        theirs = silero_vad.load_silero_vad(onnx=True)
        with unittest.mock.patch.dict(sys.modules, onnxruntime=cleave):
            ours = silero_vad.load_silero_vad(onnx=True)
        self.assertIsInstance(ours.session, cleave.InferenceSession)
        for rate in (16000, 8000):
            nearest = np.arange(0, len(self.samples) - 1, self.rate / rate).astype(int)
            audio = torch.from_numpy(self.samples[nearest]) / 32768
            assert_close(ours.audio_forward(audio, rate).numpy(), theirs.audio_forward(audio, rate).numpy())
            found = silero_vad.get_speech_timestamps(audio, ours, sampling_rate=rate)
            self.assertTrue(found)
            self.assertEqual(found, silero_vad.get_speech_timestamps(audio, theirs, sampling_rate=rate))

    def test_a_thousand_streams_on_several_threads_give_what_each_gives_alone(self) -> None:
        import onnxruntime

        model = str(metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
        session = cleave.Session(model, config={"state": {"state": "stateN"}}, fix={"sr": 16000},
                                 shapes={"state": (2, 1, 128)})
        chunks = np.random.default_rng(0).standard_normal((4, 1000, 1, 576), np.float32) / 10
        streams = [session.stream() for _ in chunks[0]]
        with ThreadPoolExecutor(8) as pool:
            found = [list(pool.map(lambda stream, chunk: stream.run({"input": chunk})["output"][0], streams, step))
                     for step in chunks]
        # Each row of a batch has a state of its own.
        theirs, state = onnxruntime.InferenceSession(model), np.zeros((2, 1000, 128), np.float32)
        for step, ours in zip(chunks, found):
            wanted, state = theirs.run(None, {"input": step[:, 0], "state": state, "sr": np.array(16000)})
            assert_close(np.array(ours), wanted)

    def test_the_sample_finds_two_sentences_between_silences(self) -> None:
        with wave.open(str(self.wav), "wb") as file:
            file.setparams((1, 2, self.rate, 0, "NONE", ""))
            file.writeframes(self.samples.tobytes())
        printed = python(ROOT / "samples/speech/find_speech.py", self.wav)
        wanted = [1, 1 + self.seconds, 3 + self.seconds, 3 + 2 * self.seconds]
        np.testing.assert_allclose(np.array(printed.split(), float), wanted, atol=0.25)
