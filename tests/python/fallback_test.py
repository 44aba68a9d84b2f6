"""The ops that cleave lacks, on a delegate."""

import pickle
import unittest
from typing import Any

import cleave
import numpy as np
from common import assert_close, assert_same, needs, script
from onnx import helper
from onnx_models import BOOL, FLOAT, INT64, STRING, graph, map_type, model, node, tensor

INVERSE = "com.microsoft.Inverse"
X = np.array([[2, 1], [-1, 3]], np.float32)
SQUARE = [tensor("x", [2, 2])]


def delegated(built: Any, **options: Any) -> list[list[str]]:
    """Lists the nodes of each of the fallback's regions."""
    regions = cleave.partition(built, **options).regions
    return [[each.name for each in region.nodes] for region in regions if region.device == options["fallback"]]


def around_inverse() -> Any:
    return model([node("Relu", "x", "a"), node(INVERSE, "a", "b"), node("Neg", "b", "y")], SQUARE, [tensor("y")])


def by_numpy(region: cleave.DelegatedRegion) -> Any:
    """This engine runs two ops, and can infer no types."""
    import onnx

    def run(values: dict[str, np.ndarray]) -> Any:
        for each in onnx.load(region.file).graph.node:
            given = values[each.input[0]]
            values[each.output[0]] = np.linalg.inv(given) if each.op_type == "Inverse" else -given
        return values

    return run


class AnyDelegate(unittest.TestCase):
    options: dict[str, Any] = {"delegates": {"numpy": by_numpy}, "fallback": "numpy"}

    def test_it_gets_the_readers_of_a_value_whose_type_nobody_knows(self) -> None:
        built = around_inverse()
        for wanted in (["b", "y"], ["b"]):
            self.assertEqual(delegated(built, **self.options), [wanted])
            assert_close(cleave.Session(built, **self.options).run({"x": X})["y"], -np.linalg.inv(np.maximum(X, 0)))
            built.graph.value_info.append(tensor("b", [2, 2]))

    def test_it_gets_small_neighbours_between_its_nodes(self) -> None:
        nodes = [node(INVERSE, "x", "a"), node("Neg", "a", "b"), node(INVERSE, "b", "y")]
        for size, pins, wanted in ((2, {}, [["a", "b", "y"]]), (2000, {}, [["a"], ["y"]]),
                                   (2, {"b": "cpu"}, [["a"], ["y"]])):
            built = model(nodes, [tensor("x", [size, size])], [tensor("y")])
            built.graph.value_info.append(tensor("a", [size, size]))
            self.assertEqual(delegated(built, config={"nodes": pins}, **self.options), wanted)

    def test_a_name_that_is_no_delegates_is_refused(self) -> None:
        self.assertRaisesRegex(cleave.Error, "'cpu' is not a delegate", cleave.Session, around_inverse(),
                               fallback="cpu")

    def test_without_one_an_input_of_strings_is_refused_as_such(self) -> None:
        for shape in (["n"], None):
            built = model([node("Shape", "words", "y")], [tensor("words", shape, STRING)], [tensor("y", None, INT64)])
            self.assertRaisesRegex(cleave.Error, r"'words' is a tensor\(string\)", cleave.InferenceSession, built)

    def test_cleave_does_not_read_a_delegates_strings_as_bytes(self) -> None:
        built = model([node("Cast", "x", "text", to=STRING), node("Shape", "text", "y")], SQUARE,
                      [tensor("text", [2, 2], STRING), tensor("y", None, INT64)])
        self.assertRaisesRegex(cleave.Error, "output 'text'.*known element type", cleave.Session, built,
                               delegates={"numpy": by_numpy}, config={"ops": {"Cast": "numpy"}})


@needs("onnxruntime")
class OnnxRuntime(unittest.TestCase):
    def check(self, built: Any, wanted: list[list[str]], *feeds: dict[str, Any]) -> None:
        import onnxruntime

        self.assertEqual(delegated(built, fallback="onnxruntime"), wanted)
        ours = cleave.InferenceSession(built, fallback="onnxruntime")
        self.assertIsInstance(ours.session, cleave.Session)
        for feed in feeds or [{"x": X}]:
            for got, expected in zip(ours.run(None, feed), onnxruntime.InferenceSession(built.SerializeToString())
                                     .run(None, feed), strict=True):
                (assert_close if expected.dtype.kind == "f" else assert_same)(got, expected)

    def test_it_infers_the_types_that_the_file_leaves_out(self) -> None:
        self.check(around_inverse(), [["b"]])
        session = pickle.loads(pickle.dumps(cleave.Session(around_inverse(), fallback="onnxruntime")))
        assert_close(session.run({"x": X})["y"], -np.linalg.inv(np.maximum(X, 0)))
        self.assertIn("fallback: cleave lacks Inverse", str(cleave.partition(around_inverse(), fallback="onnxruntime")))

    def test_each_engine_infers_the_types_of_its_own_nodes(self) -> None:
        # Only cleave sees that this Reshape keeps the rank. The rule keeps it from saving crossings.
        nodes = [node(INVERSE, "x", "a"), node("Shape", "a", "sizes"), node("Abs", "sizes", "same"),
                 node("Reshape", "a same", "b"), node(INVERSE, "b", "c"), node("Neg", "c", "y")]
        built = model(nodes, [tensor("x", ["n", "n"])], [tensor("y")])
        self.assertEqual(delegated(built, fallback="onnxruntime", config={"nodes": {"b": "cpu"}}), [["a"], ["c"]])

    def test_a_model_that_cleave_can_run_stays_whole(self) -> None:
        self.check(model([node("Relu", "x", "y")], SQUARE, [tensor("y")]), [])

    def test_it_works_inside_a_loop_and_a_branch(self) -> None:
        then = graph([node(INVERSE, "a", "inverse"), node("Abs", "inverse", "t")], [], [tensor("t")])
        otherwise = graph([node("Neg", "a", "e")], [], [tensor("e")])
        body = graph([node("Identity", "go", "again"), node("If", "c", "b", then_branch=then, else_branch=otherwise)],
                     [tensor("i", [], INT64), tensor("go", [], BOOL), tensor("a", ["n", "n"])],
                     [tensor("again", [], BOOL), tensor("b")])
        built = model([node("Loop", "trips yes x", "y", body=body)], [tensor("x", ["n", "n"]), tensor("c", [], BOOL)],
                      [tensor("y")], {"trips": np.array(3), "yes": np.array(True)})
        self.check(built, [["inverse"]], {"x": X, "c": np.array(True)}, {"x": X[:1, :1], "c": np.array(False)})

    def test_inner_strings_stay_in_one_region(self) -> None:
        nodes = [node("Cast", "x", "text", to=STRING), node("Relu", "x", "r"), node("Shape", "r", "shape"),
                 node("Reshape", "text shape", "same"), node("Cast", "same", "back", to=FLOAT),
                 node("Abs", "back", "y")]
        self.check(model(nodes, SQUARE, [tensor("y")]), [["text", "r", "shape", "same", "back"]])

    def test_a_scalar_is_not_taken_for_a_value_of_unknown_rank(self) -> None:
        nodes = [node("Cast", "x", "text", to=STRING), node("Cast", "text", "back", to=FLOAT), node("Neg", "back", "y")]
        self.check(model(nodes, [tensor("x", [])], [tensor("y")]), [["text", "back"]], {"x": np.array(3, np.float32)})

    def test_it_gets_a_refused_node_whose_inputs_rank_is_open(self) -> None:
        nodes = [node("Cast", "x", "text", to=STRING), node("Cast", "text", "y", to=FLOAT)]
        self.check(model(nodes, [tensor("x")], [tensor("y")]), [["text", "y"]])

    def test_it_runs_the_op_that_would_refuse_a_session_whose_calls_do_not_need_it(self) -> None:
        built = model([node("Neg", "x", "y"), node(INVERSE, "x", "z")], SQUARE, [tensor("y"), tensor("z")])
        got = cleave.Session(built, fallback="onnxruntime").run({"x": X}, outputs=["y"])
        self.assertEqual(list(got), ["y"])
        assert_same(got["y"], -X)

    def test_strings_go_in_and_out(self) -> None:
        nodes = [node("ai.onnx.ml.LabelEncoder", "words", "ids", keys_strings=["a", "größer"], values_int64s=[4, 5]),
                 node("Neg", "ids", "y"), node("Identity", "words", "same")]
        built = model(nodes, [tensor("words", ["n"], STRING)],
                      [tensor("y", None, INT64), tensor("same", ["n"], STRING)])
        self.check(built, [["ids", "same"]], {"words": np.array(["größer", "", "a"], object)})

    def test_what_cannot_be_split_runs_there_whole(self) -> None:
        built = model([node("ai.onnx.ml.DictVectorizer", "x", "y", int64_vocabulary=[7, 9])],
                      [helper.make_value_info("x", map_type(INT64))], [tensor("y")])
        with self.assertWarnsRegex(RuntimeWarning, "the whole model runs on ONNX Runtime"):
            session = cleave.InferenceSession(built, fallback="onnxruntime")
        assert_same(session.run(None, {"x": {9: 2.0}})[0], np.array([[0, 2]], np.float32))

    def test_it_is_found_behind_the_stand_in(self) -> None:
        for before, keywords in (("cleave.replace_onnxruntime(fallback=True)", ""),
                                 ("import onnxruntime; cleave.replace_onnxruntime(fallback=True)", ""),
                                 ("cleave.replace_onnxruntime()", "fallback='onnxruntime'"),
                                 ("sys.modules['onnxruntime'] = cleave", "fallback='onnxruntime'")):
            self.assertEqual(script(f"""
                import sys, cleave, numpy
                {before}
                import onnxruntime
                session = onnxruntime.InferenceSession(bytes.fromhex(sys.argv[1]), {keywords})
                print(session.run(None, dict(x=numpy.eye(2, dtype="f") * 2))[0].trace(), type(session.session).__name__,
                      sys.modules["onnxruntime"] is onnxruntime)""", around_inverse().SerializeToString().hex()),
                             "-1.0 Session True\n")
