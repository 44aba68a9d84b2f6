"""ONNX Runtime's API. Where the real package is installed, the same tests run on it too."""

import importlib
import json
import os
import queue
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any

import cleave
import numpy as np
import onnx
from common import CNN, GATE, assert_same, needs, script
from onnx_models import BOOL, INT64, STRING, graph, model, node, tensor

X = np.array([[1, -2], [3, 4]], np.float32)
W = np.array([10, 20], np.float32)


def shifted() -> Any:
    """Gives y = x + w and z = relu(x). A call may replace the weight w."""
    built = model([node("Add", "x w", "y"), node("Relu", "x", "z")], [tensor("x", ["rows", 2]), tensor("w", [2])],
                  [tensor("y", ["rows", "columns"]), tensor("z")], {"w": W})
    built.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    return built


def counting() -> Any:
    """Changes a number in each of `trips` iterations."""
    body = graph([node("Identity", "go", "again"), node("Cos", "a", "b")],
                 [tensor("i", [], INT64), tensor("go", [], BOOL), tensor("a", [])],
                 [tensor("again", [], BOOL), tensor("b", [])])
    return model([node("Loop", "trips yes start", "y", body=body)], [tensor("trips", [], INT64)], [tensor("y", [])],
                 {"yes": np.array(True), "start": np.array(0, np.float32)})


class Api(unittest.TestCase):
    package = "cleave.onnxruntime"

    def setUp(self) -> None:
        self.ort: Any = importlib.import_module(self.package)
        self.errors: Any = importlib.import_module(f"{self.package}.capi.onnxruntime_pybind11_state")
        self.ort.set_default_logger_severity(4)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def open(self, built: Any, options: Any = None) -> Any:
        return self.ort.InferenceSession(built.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def test_the_metadata_is_the_files(self) -> None:
        built = shifted()
        built.producer_name, built.domain, built.doc_string, built.model_version = "maker", "org", "A model.", 7
        built.graph.doc_string = "A graph."
        onnx.helper.set_model_props(built, {"character": "a\nb\n字", "rate": "16000"})
        onnx.save(built, str(self.folder / "model.onnx"))
        meta = self.ort.InferenceSession(self.folder / "model.onnx").get_modelmeta()
        self.assertEqual((meta.producer_name, meta.domain, meta.description, meta.version, meta.graph_name,
                          meta.graph_description), ("maker", "org", "A model.", 7, "main", "A graph."))
        self.assertEqual(meta.custom_metadata_map, {"character": "a\nb\n字", "rate": "16000"})

    def test_a_size_is_a_number_a_name_or_none(self) -> None:
        session = self.open(model([node("Relu", "x", "y")], [tensor("x", ["?", None, -1, "n", 2])],
                                  [tensor("y", ["?", None, None, None, "m"])]))
        for value in session.get_inputs() + session.get_outputs():
            self.assertEqual((value.type, value.shape), ("tensor(float)", ["?", None, None, "n", 2]))

    def test_a_call_may_override_an_initializer(self) -> None:
        session = self.open(shifted())
        self.assertEqual([value.name for value in session.get_inputs()], ["x"])
        self.assertEqual([(value.name, value.shape) for value in session.get_overridable_initializers()], [("w", [2])])
        for w in (2 * W, None, -W):
            assert_same(session.run(["y"], {"x": X} | ({} if w is None else {"w": w}))[0], X + (W if w is None else w))

    def test_a_calls_initializer_wins_over_that_of_the_options(self) -> None:
        options, value = self.ort.SessionOptions(), self.ort.OrtValue.ortvalue_from_numpy(2 * W)
        options.add_initializer("w", value)
        session = self.open(shifted(), options)
        assert_same(session.run(["y"], {"x": X, "w": -W})[0], X - W)
        assert_same(session.run(["y"], {"x": X})[0], X + 2 * W)

    def test_calls_that_only_tune_or_log_are_accepted(self) -> None:
        self.ort.set_default_logger_callback(None)
        session = self.open(shifted())
        session.set_ep_dynamic_options({"ep.dynamic.workload_type": "Efficient"})
        session.set_tuning_results(session.get_tuning_results())
        session.release_captured_graph()
        assert_same(session.run(["y"], {"x": X})[0], X + W)

    def test_a_session_makes_values_that_can_be_filled(self) -> None:
        value = self.open(shifted()).create_ortvalue_from_shape_and_type([2, 2], np.float32, "cpu")
        value.update_inplace(X)
        assert_same(value.numpy(), X)

    def test_lists_take_the_declared_type(self) -> None:
        assert_same(self.open(shifted()).run(["y", "z", "y"], {"x": [[1, -2], [3, 4]]})[2], X + W)

    def test_the_options_replace_initializers_and_sizes(self) -> None:
        built = shifted()
        del built.graph.input[1]
        for way, key in (("name", "rows"), ("denotation", "data_batch")):
            options, value = self.ort.SessionOptions(), self.ort.OrtValue.ortvalue_from_numpy(3 * W)
            options.add_initializer("w", value)
            getattr(options, f"add_free_dimension_override_by_{way}")(key, 2)
            session = self.open(built, options)
            self.assertEqual(session.get_inputs()[0].shape, [2, 2])
            assert_same(session.run(["y"], {"x": X})[0], X + 3 * W)
            self.assertRaises(self.errors.InvalidArgument, session.run, None, {"x": X[:1]})

    def test_options_that_only_tune_are_accepted(self) -> None:
        options, run = self.ort.SessionOptions(), self.ort.RunOptions()
        options.graph_optimization_level = self.ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_mode, options.enable_cpu_mem_arena = self.ort.ExecutionMode.ORT_PARALLEL, False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "")
        self.ort.disable_telemetry_events()
        session = self.open(shifted(), options)
        session.set_providers(["CPUExecutionProvider"])
        assert_same(session.run(["y"], {"x": X}, run)[0], X + W)
        self.assertEqual(session.get_provider_options(), {"CPUExecutionProvider": {}})
        self.assertEqual(session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning"), "0")
        self.assertRaises(RuntimeError, options.get_session_config_entry, "other")

    def test_it_writes_a_profile_and_a_model(self) -> None:
        options = self.ort.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(self.folder / "profile")
        options.optimized_model_filepath = str(self.folder / "saved.onnx")
        session = self.open(shifted(), options)
        session.run(None, {"x": X})
        self.assertTrue(any("dur" in event for event in json.loads(Path(session.end_profiling()).read_text())))
        assert_same(self.ort.InferenceSession(options.optimized_model_filepath).run(["y"], {"x": X})[0], X + W)

    def test_terminate_ends_a_run_until_it_is_cleared(self) -> None:
        session, options = self.open(counting()), self.ort.RunOptions()
        session.run(None, {"trips": np.array(1)}, options)
        threading.Timer(0.2, setattr, (options, "terminate", True)).start()
        for trips in (2**60, 1):
            self.assertRaisesRegex(self.errors.Fail, "terminate", session.run, None, {"trips": np.array(trips)},
                                   options)
        options.terminate = False
        self.assertEqual(session.run(None, {"trips": np.array(1)}, options)[0], 1)

    def test_failures_have_their_classes(self) -> None:
        self.assertRaises(self.errors.NoSuchFile, self.ort.InferenceSession, self.folder / "absent.onnx")
        self.assertRaises(self.errors.InvalidProtobuf, self.ort.InferenceSession, b"not a model")
        self.assertRaises(TypeError, self.ort.InferenceSession, 3)
        run = self.open(shifted()).run
        self.assertRaises(ValueError, run, None, {})
        for names, feed in ((["q"], {"x": X}), (None, {"x": X, "q": X}), (None, {"x": X[0]})):
            self.assertRaises(self.errors.InvalidArgument, run, names, feed)

    def test_a_value_shares_its_array(self) -> None:
        array = X.copy()
        value = self.ort.OrtValue.ortvalue_from_numpy(array)
        self.assertEqual((value.data_type(), value.element_type(), value.shape(), value.device_name(),
                          value.is_tensor(), value.tensor_size_in_bytes(), value.data_ptr()),
                         ("tensor(float)", 1, [2, 2], "cpu", True, 16, array.ctypes.data))
        value.update_inplace(-X)
        assert_same(array, -X)
        self.assertRaises(RuntimeError, value.update_inplace, W)
        assert_same(self.open(shifted()).run_with_ort_values(["y"], {"x": value})[0].numpy(), W - X)

    def test_a_binding_reads_and_writes_the_callers_memory(self) -> None:
        session, x, y = self.open(shifted()), X.copy(), np.zeros_like(X)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        self.assertRaises(RuntimeError, session.run_with_iobinding, binding)
        self.assertRaises(RuntimeError, binding.bind_cpu_input, "q", X)
        binding.bind_output("z")
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        for _ in range(2):
            x *= -2
            session.run_with_iobinding(binding)
            assert_same(y, x + W)
            assert_same(np.stack(binding.copy_outputs_to_cpu()), np.stack([np.maximum(x, 0), y]))
        binding.bind_ortvalue_output("y", self.ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32))
        self.assertRaises(RuntimeError, session.run_with_iobinding, binding)

    def test_an_asynchronous_run_calls_back(self) -> None:
        options = self.ort.SessionOptions()
        options.intra_op_num_threads = 2
        session, results = self.open(shifted(), options), queue.Queue[Any]()
        session.run_async(["y"], {"x": X}, lambda *given: results.put(given), "note")
        outputs, note, error = results.get()
        assert_same(outputs[0], X + W)
        self.assertEqual((note, error), ("note", ""))


@needs("onnxruntime")
class RealApi(Api):
    package = "onnxruntime"


class Refusals(unittest.TestCase):
    def test_a_setting_that_would_change_results_is_refused(self) -> None:
        options = cleave.SessionOptions()
        options.register_custom_ops_library("ops.so")
        self.assertRaisesRegex(cleave.Error, "custom ops", cleave.InferenceSession, GATE, options)
        self.assertRaisesRegex(cleave.Error, "LoRA", cleave.RunOptions().add_active_adapter, None)

    def test_a_model_that_cannot_run_is_refused_when_it_is_opened(self) -> None:
        unknown = model([node("com.microsoft.Inverse", "x", "y")], [tensor("x", [2, 2])], [tensor("y")])
        for make in (cleave.Session, cleave.InferenceSession):
            with self.assertRaisesRegex(cleave.Error, 'Inverse.*fallback="onnxruntime".*plugins=') as caught:
                make(unknown)
            self.assertNotIn("--", str(caught.exception))

    def test_so_is_a_node_that_its_op_refuses_whatever_the_words(self) -> None:
        x, pads = [tensor("x", ["n"])], {"pads": np.array([1, 1]), "sizes": np.ones(200, np.int64)}
        odd = node("Pad", "x pads", "y", mode="odd")
        body = graph([node("Identity", "go", "again"), odd], [tensor("i", [], INT64), tensor("go", [], BOOL)],
                     [tensor("again", [], BOOL), tensor("y")])
        looped = model([node("Loop", "trips yes", "all", body=body)], [*x, tensor("trips", [], INT64)], [tensor("all")],
                       pads | {"yes": np.array(True)})
        for built, words in ((model([odd], x, [tensor("y")], pads), "mode 'odd'"), (looped, "mode 'odd'"),
                             (model([node("Expand", "x sizes", "y")], x, [tensor("y")], pads), "rank 200"),
                             (model([node("Cast", "x", "y", to=STRING)], [tensor("x")], [tensor("y", None, STRING)]),
                              "element type string")):
            for make in (cleave.Session, cleave.InferenceSession):
                self.assertRaisesRegex(cleave.Error, f'{words}.*fallback="onnxruntime"', make, built)

    def test_it_is_refused_even_if_a_call_could_leave_the_op_out(self) -> None:
        built = model([node("Neg", "x", "y"), node("com.microsoft.Inverse", "x", "z")], [tensor("x", [2, 2])],
                      [tensor("y"), tensor("z")])
        for make in (cleave.Session, cleave.InferenceSession):
            self.assertRaisesRegex(cleave.Error, "Inverse", make, built)

    def test_a_node_that_only_needs_the_calls_sizes_is_not_refused(self) -> None:
        built = model([node("Reshape", "x sizes", "y")], [tensor("x", ["n"]), tensor("sizes", ["rank"], INT64)],
                      [tensor("y")])
        feed = {"x": X.ravel(), "sizes": np.array([2, 2])}
        assert_same(cleave.Session(built).run(feed)["y"], X)
        assert_same(cleave.InferenceSession(built).run(None, feed)[0], X)

    def test_a_name_that_looks_like_a_flag_is_quoted_as_it_is(self) -> None:
        self.assertRaisesRegex(cleave.Error, "'a --fix b'", cleave.Session(GATE).run, {"a --fix b": X})


# This makes Python behave as if ONNX Runtime were not installed.
UNINSTALL = """
        import sys
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec
        PathFinder.find_spec = lambda name, *rest: None if name == "onnxruntime" else find(name, *rest)
"""


class Replacement(unittest.TestCase):
    def test_it_needs_no_onnx_runtime(self) -> None:
        self.assertEqual(script(UNINSTALL + """
        import importlib.metadata, importlib.util, cleave, numpy
        cleave.replace_onnxruntime()
        import onnxruntime, onnxruntime.capi._pybind_state, onnxruntime.backend
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime")
        assert onnxruntime.capi._pybind_state.InvalidArgument is InvalidArgument
        assert TypeHelper.ort_type_to_numpy_type("tensor(double)") is numpy.float64
        session = onnxruntime.InferenceSession(sys.argv[1])
        try:
            session.run(None, {"x": numpy.ones(3, "f")})
        except InvalidArgument:
            print(type(session) is cleave.InferenceSession)""", GATE), "True\n")

    def test_the_fallback_needs_the_real_package(self) -> None:
        self.assertEqual(script(UNINSTALL + """
        import cleave
        for attempt in (lambda: cleave.replace_onnxruntime(fallback=True),
                        lambda: cleave.Session(sys.argv[1], fallback="onnxruntime")):
            try:
                attempt()
            except cleave.Error as error:
                print("pip install onnxruntime" in str(error))
            cleave.replace_onnxruntime()""", GATE), "True\nTrue\n")

    def test_the_module_cleave_can_take_the_name_too(self) -> None:
        self.assertEqual(script("""
            import sys, cleave
            sys.modules["onnxruntime"] = cleave
            from onnxruntime import GraphOptimizationLevel, InferenceSession, get_device
            print(InferenceSession(sys.argv[1]).get_inputs()[0].name)""", CNN), "image\n")

    def test_a_seed_makes_random_ops_repeat(self) -> None:
        noise = model([node("RandomNormal", "", name, shape=[4]) for name in "ab"], [], [tensor("a"), tensor("b")])
        self.assertEqual(script("""
            import sys, cleave.onnxruntime as ort
            def draw(seed):
                ort.set_seed(seed)
                return [each.tolist() for each in ort.InferenceSession(bytes.fromhex(sys.argv[1])).run(None, {})]
            first = draw(1)
            print(first == draw(1), first == draw(2), first[0] == first[1])""", noise.SerializeToString().hex()),
                         "True False False\n")


@unittest.skipUnless(os.environ.get("CLEAVE_TEST_CUDA_DRIVER"), "needs the stand-in for CUDA's driver")
class OnAGpu(unittest.TestCase):
    def test_values_and_bindings_use_its_memory(self) -> None:
        self.assertEqual(script("""
            import sys, numpy as np, cleave.onnxruntime as ort
            session = ort.InferenceSession(bytes.fromhex(sys.argv[1]))
            session.set_providers([("CUDAExecutionProvider", {"device_id": 0})])
            x = ort.OrtValue.ortvalue_from_numpy(np.array([[1, -2]], "f"), "cuda")
            y = ort.OrtValue.ortvalue_from_shape_and_type([1, 2], np.float32, "cuda")
            binding = session.io_binding()
            binding.bind_input("x", "cuda", 0, np.float32, x.shape(), x.data_ptr())
            binding.bind_ortvalue_output("y", ort.OrtValue.from_dlpack(y))
            binding.bind_output("z", "cuda")
            for _ in range(2):
                session.run_with_iobinding(binding)
                z = binding.get_outputs()[1]
                print(session.get_providers()[0], z.device_name(), y.numpy().tolist(), z.numpy().tolist())
                x.update_inplace(np.array([[-3, 4]], "f"))""", shifted().SerializeToString().hex(),
                                under=["env", f"LD_PRELOAD={os.environ['CLEAVE_TEST_CUDA_DRIVER']}"]),
                         "CUDAExecutionProvider cuda [[11.0, 18.0]] [[1.0, 0.0]]\n"
                         "CUDAExecutionProvider cuda [[7.0, 24.0]] [[0.0, 4.0]]\n")
