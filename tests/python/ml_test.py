"""The ops of ai.onnx.ml, against their definitions in NumPy. Where ONNX Runtime is installed, it must agree too."""

import importlib.util
import operator
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import cleave
import numpy as np
from common import assert_close, assert_same
from onnx import helper, numpy_helper
from onnx_models import FLOAT, INT64, STRING, map_type, model, node, tensor

TESTS = {"BRANCH_LEQ": operator.le, "BRANCH_LT": operator.lt, "BRANCH_GTE": operator.ge, "BRANCH_GT": operator.gt,
         "BRANCH_EQ": operator.eq, "BRANCH_NEQ": operator.ne}
EDGES = np.array([-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 0.1, 1, np.inf], np.float32)
X = np.random.default_rng(0).standard_normal((9, 3), np.float32)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def softmax(x: np.ndarray) -> np.ndarray:
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def floats(array: Any) -> list[float]:
    return [float(each) for each in np.ravel(array)]


def one_op(op: str, x: np.ndarray, elements: list[int], ml_opset: int = 3, **attributes: Any) -> Any:
    outputs = [tensor(name, None, element) for name, element in zip("yz", elements)]
    source = tensor("x", ["n", *x.shape[1:]], numpy_helper.from_array(x).data_type)
    return model([node(f"ai.onnx.ml.{op}", "x", " ".join("yz"[:len(elements)]), **attributes)], [source], outputs,
                 ml_opset=ml_opset)


class Case(unittest.TestCase):
    def check_model(self, built: Any, x: np.ndarray, wanted: list[np.ndarray]) -> None:
        engines: list[Any] = [cleave.InferenceSession(built), cleave.InferenceSession(built, reference=True)]
        if importlib.util.find_spec("onnxruntime"):
            engines.append(importlib.import_module("onnxruntime").InferenceSession(built.SerializeToString()))
        for engine in engines:
            for rows in (len(x), 1):
                for got, expected in zip(engine.run(None, {"x": x[:rows]}), wanted, strict=True):
                    (assert_close if expected.dtype.kind == "f" else assert_same)(got, expected[:rows])

    def check(self, op: str, x: np.ndarray, *wanted: np.ndarray, **attributes: Any) -> None:
        elements = [numpy_helper.from_array(each).data_type for each in wanted]
        self.check_model(one_op(op, x, elements, **attributes), x, list(wanted))


class RandomForest:
    """Its thresholds are the numbers at which comparisons most easily go wrong."""

    def __init__(self, seed: int, trees: int, targets: int, weights: tuple[float, float] = (-1, 1)) -> None:
        self.rng, self.targets, self.weights = np.random.default_rng(seed), targets, weights
        self.trees: list[list[dict[str, Any]]] = [[] for _ in range(trees)]
        for tree in self.trees:
            self.grow(tree, int(self.rng.integers(0, 14)))
        self.x = self.rng.choice(np.append(EDGES, np.float32("nan")), (301, 4))

    def grow(self, tree: list[dict[str, Any]], depth: int) -> int:
        rng, number = self.rng, len(tree)
        tree.append({"modes": "LEAF", "featureids": 0, "values": 0.0, "truenodeids": 0, "falsenodeids": 0,
                     "missing_value_tracks_true": 0, "votes": {}})
        if depth == 0:
            voted = rng.choice(self.targets, rng.integers(1, self.targets + 1), replace=False)
            tree[number]["votes"] = {int(target): float(np.float32(rng.uniform(*self.weights))) for target in voted}
            return number
        depths = rng.permutation([depth - 1, int(rng.integers(0, min(depth, 3)))])
        tree[number].update(modes=str(rng.choice(list(TESTS))), featureids=int(rng.integers(4)),
                            values=float(rng.choice(EDGES)), missing_value_tracks_true=int(rng.integers(2)),
                            truenodeids=self.grow(tree, depths[0]), falsenodeids=self.grow(tree, depths[1]))
        return number

    def attributes(self, prefix: str) -> dict[str, Any]:
        nodes = [{"treeids": t, "nodeids": n} | each
                 for t, tree in enumerate(self.trees) for n, each in enumerate(tree)]
        votes = [(each["treeids"], each["nodeids"], *vote) for each in nodes for vote in each["votes"].items()]
        return ({f"nodes_{key}": [each[key] for each in nodes] for key in nodes[0] if key != "votes"}
                | {f"{prefix}_{key}": list(column)
                   for key, column in zip(("treeids", "nodeids", "ids", "weights"), zip(*votes))})

    def scores(self, aggregate: Any = sum) -> np.ndarray:
        def votes(tree: list[dict[str, Any]], row: list[float]) -> Any:
            at = tree[0]
            while at["modes"] != "LEAF":
                value = row[at["featureids"]]
                passes = TESTS[at["modes"]](value, at["values"]) or (at["missing_value_tracks_true"] and value != value)
                at = tree[at["truenodeids" if passes else "falsenodeids"]]
            return at["votes"]

        leaves = [[votes(tree, row) for tree in self.trees] for row in self.x.tolist()]
        return np.array([[aggregate([leaf[target] for leaf in row if target in leaf] or [0])
                          for target in range(self.targets)] for row in leaves], np.float32)


class Trees(Case):
    def test_a_regressor_takes_each_kind_of_branch_and_aggregate(self) -> None:
        for seed, (name, aggregate) in enumerate({"SUM": sum, "MIN": min, "MAX": max, "AVERAGE": sum}.items()):
            for trees, targets in ((2, 3), (19, 1)):
                forest, base = RandomForest(seed, trees, targets), np.arange(1, targets + 1, dtype=np.float32)
                # Except in a sum, ONNX Runtime leaves out the base of a target that gets no vote.
                base *= name == "SUM" or targets == 1
                self.check("TreeEnsembleRegressor", forest.x,
                           forest.scores(aggregate) / (trees if name == "AVERAGE" else 1) + base, n_targets=targets,
                           aggregate_function=name, base_values=floats(base), **forest.attributes("target"))

    def test_float64_thresholds_are_not_rounded(self) -> None:
        x = np.array([[1], [1 + 1e-12], [1 + 3e-12]])
        thresholds = numpy_helper.from_array(np.full(3, 1 + 2e-12))
        self.check("TreeEnsembleRegressor", x, np.array([[5], [5], [7]], np.float32), n_targets=1,
                   **STUMP | {"nodes_values": None, "nodes_values_as_tensor": thresholds})

    def test_a_classifier_gives_the_label_of_the_best_score(self) -> None:
        forest = RandomForest(5, 30, 3)
        scores, labels = forest.scores(), np.array(["öl", "", "a long label"], object)
        self.check("TreeEnsembleClassifier", forest.x, labels[scores.argmax(1)], softmax(scores),
                   classlabels_strings=list(labels), post_transform="SOFTMAX", **forest.attributes("class"))

    def test_two_classes_share_one_score(self) -> None:
        boosted, voting = RandomForest(6, 9, 1), RandomForest(7, 4, 1, (0, 0.25))
        for forest, kind, second in ((boosted, "LOGISTIC", sigmoid(boosted.scores())),
                                     (voting, "NONE", voting.scores())):
            self.check("TreeEnsembleClassifier", forest.x, np.where(second[:, 0] > 0.5, 7, 5),
                       np.hstack([1 - second, second]), classlabels_int64s=[5, 7], post_transform=kind,
                       **forest.attributes("class"))

    def test_the_newest_op_tests_membership(self) -> None:
        members = [9, -3, 4, 0, 6]
        x = np.array([*range(-4, 11), np.nan])[:, None]
        for missing in (0, 1):
            wanted = np.where(np.isin(x, members) | (np.isnan(x) & bool(missing)), [[2.0, 0]], [[0, 3.0]])
            self.check("TreeEnsemble", x, wanted, ml_opset=5, n_targets=2, tree_roots=[0], nodes_featureids=[0],
                       nodes_modes=numpy_helper.from_array(np.array([6], np.uint8)),
                       nodes_splits=numpy_helper.from_array(np.zeros(1)), nodes_missing_value_tracks_true=[missing],
                       membership_values=numpy_helper.from_array(np.array([*members, np.nan])), nodes_trueleafs=[1],
                       nodes_truenodeids=[0], nodes_falseleafs=[1], nodes_falsenodeids=[1], leaf_targetids=[0, 1],
                       leaf_weights=numpy_helper.from_array(np.array([2.0, 3])))

    def test_a_damaged_tree_is_rejected(self) -> None:
        for damage, words in (({"nodes_truenodeids": [0, 0, 0]}, "cycle"), ({"target_ids": [0, 1]}, "target 1"),
                              ({"nodes_truenodeids": [9, 0, 0]}, "no node 9"), ({"nodes_values": [0.0]}, "needs 3"),
                              ({"nodes_featureids": [3, 0, 0]}, "4 features"),
                              ({"nodes_featureids": [-1, 0, 0]}, "feature -1")):
            built = one_op("TreeEnsembleRegressor", X, [FLOAT], n_targets=1, **STUMP | damage)
            with self.assertRaisesRegex(cleave.Error, words):
                cleave.Session(built).run({"x": X})

    def test_a_bundle_holds_the_trees(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        built = one_op("TreeEnsembleRegressor", X, [FLOAT], n_targets=1, **STUMP)
        (folder / "model.onnx").write_bytes(built.SerializeToString())
        subprocess.run([sys.executable, "-m", "cleave", "compile", folder / "model.onnx",
                        "-o", folder / "model.cleave"],
                       check=True, capture_output=True)
        assert_same(cleave.Session(folder / "model.cleave").run({"x": X})["y"],
                    np.where(X[:, :1] <= 0, 5, 7).astype("f"))


STUMP: dict[str, Any] = {
    "nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3, "nodes_values": [0.0] * 3,
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0], "target_weights": [5.0, 7.0]}
WEIGHTS = np.random.default_rng(1).standard_normal((4, 3), np.float32)


class Linear(Case):
    def test_a_regressor_has_a_row_of_coefficients_for_each_target(self) -> None:
        self.check("LinearRegressor", X, X @ WEIGHTS.T + WEIGHTS[:, 0], targets=4, coefficients=floats(WEIGHTS),
                   intercepts=floats(WEIGHTS[:, 0]))

    def test_a_classifier_transforms_its_scores(self) -> None:
        scores, labels = X @ WEIGHTS.T, np.array([3, 1, 4, 9])
        for kind, wanted in {"NONE": scores, "LOGISTIC": sigmoid(scores), "SOFTMAX": softmax(scores)}.items():
            self.check("LinearClassifier", X, labels[scores.argmax(1)], wanted, coefficients=floats(WEIGHTS),
                       intercepts=[0.0] * 4, classlabels_ints=labels.tolist(), post_transform=kind)

    def test_softmax_zero_leaves_out_zeros_and_probit_inverts_the_normal_distribution(self) -> None:
        same = {"targets": 3, "coefficients": floats(np.eye(3))}
        self.check("LinearRegressor", np.array([[0, 1, 1]], "f"), np.array([[0, 0.5, 0.5]], "f"),
                   post_transform="SOFTMAX_ZERO", **same)
        self.check("LinearRegressor", np.array([[0.158655, 0.841345, 0.691462]], "f"), np.array([[-1, 1, 0.5]], "f"),
                   post_transform="PROBIT", **same)


class Machines(Case):
    def test_a_regressor_has_four_kernels(self) -> None:
        products, distances = X @ WEIGHTS.T, ((X[:, None] - WEIGHTS) ** 2).sum(2)
        for kind, kernel in {"LINEAR": products, "POLY": (products / 2 + 1) ** 3, "RBF": np.exp(-distances / 2),
                             "SIGMOID": np.tanh(products / 2 + 1)}.items():
            self.check("SVMRegressor", X, kernel @ WEIGHTS[:, :1] + 2, kernel_type=kind, kernel_params=[0.5, 1.0, 3.0],
                       n_supports=4, support_vectors=floats(WEIGHTS), coefficients=floats(WEIGHTS[:, 0]), rho=[2.0])

    def test_a_classifier_counts_the_wins_of_each_pair_of_classes(self) -> None:
        kernel, (first, second) = X @ WEIGHTS.T, WEIGHTS.T[:2]
        margins = np.stack([kernel[:, :3] @ first[:3], kernel[:, :2] @ second[:2] + kernel[:, 3] * first[3],
                            kernel[:, 2:] @ second[2:]], 1) + np.array([0.5, 0, -0.5], "f")
        winners = np.where(margins > 0, [0, 0, 1], [1, 2, 2])
        labels = np.array([np.bincount(row).argmax() for row in winners]) + 10
        self.check("SVMClassifier", X, labels, margins, classlabels_ints=[10, 11, 12], vectors_per_class=[2, 1, 1],
                   support_vectors=floats(WEIGHTS), coefficients=floats(WEIGHTS.T[:2]), rho=[0.5, 0.0, -0.5],
                   kernel_params=[0.0] * 3)

    def test_probabilities_agree_with_those_of_the_pairs(self) -> None:
        # Each pair's margin is the difference of its classes' logits, so the answer is their softmax.
        built = one_op("SVMClassifier", X, [INT64, FLOAT], classlabels_ints=[0, 1, 2], vectors_per_class=[1, 1, 1],
                       support_vectors=floats(np.eye(3)), coefficients=[1.0, -1, -1, 1, 1, -1], rho=[0.0] * 3,
                       prob_a=[-1.0] * 3, prob_b=[0.0] * 3, kernel_params=[0.0] * 3)
        labels, probabilities = cleave.InferenceSession(built).run(None, {"x": X})
        np.testing.assert_allclose(probabilities, softmax(X), atol=0.005)  # LIBSVM's search stops this early.
        self.check_model(built, X, [X.argmax(1), probabilities])
        assert_same(labels, X.argmax(1))


class Features(Case):
    def test_a_normalizer_leaves_a_row_of_zeros(self) -> None:
        x = np.array([[3, -4], [0, 0]], "f")
        for norm, divisor in {"L1": 7, "L2": 5, "MAX": 3}.items():
            self.check("Normalizer", x, x / divisor, norm=norm)

    def test_a_missing_value_is_neither_the_largest_nor_a_category(self) -> None:
        x = np.array([[np.nan, 2, 0], [2, 0, np.nan]], "f")
        self.check("Normalizer", x, x / 2, norm="MAX")
        self.check("OneHotEncoder", x, (x[..., None] == [0, 2]).astype("f"), cats_int64s=[0, 2])

    def test_an_imputer_replaces_nan_or_an_integer(self) -> None:
        self.check("Imputer", np.array([[np.nan, 0], [1, np.nan]], "f"), np.array([[5, 0], [1, 6]], "f"),
                   replaced_value_float=float("nan"), imputed_value_floats=[5.0, 6.0])
        self.check("Imputer", np.array([[-1, 0]]), np.array([[2**60 + 1, 0]]), replaced_value_int64=-1,
                   imputed_value_int64s=[2**60 + 1])

    def test_encoders_look_up_numbers(self) -> None:
        x = np.array([7, 3, 5])
        self.check("LabelEncoder", x, np.array([2, 1, -9], "f"), keys_int64s=[3, 7], values_floats=[1.0, 2.0],
                   default_float=-9.0)
        self.check("LabelEncoder", x, np.array(["b", "a", "?"], object), keys_int64s=[3, 7], values_strings=["a", "b"],
                   default_string="?")
        self.check("OneHotEncoder", x, np.array([[0, 1], [1, 0], [0, 0]], "f"), cats_int64s=[3, 7])
        self.check("OneHotEncoder", x, np.array([[0, 0, 1], [0, 1, 0], [0, 0, 0]], "f"), cats_int64s=[7, 3, 7])
        strict = cleave.Session(one_op("OneHotEncoder", x, [FLOAT], cats_int64s=[3, 7], zeros=0))
        assert_same(strict.run({"x": x[:1]})["y"], np.array([[0, 1]], "f"))
        self.assertRaisesRegex(cleave.Error, "not among the categories", strict.run, {"x": x})

    def test_a_vectorizer_cuts_or_pads_its_input(self) -> None:
        self.check("FeatureVectorizer", X, X[:, :2], inputdimensions=[2])
        self.check("FeatureVectorizer", X, np.pad(X, ((0, 0), (0, 1))), inputdimensions=[4])


class Labels(Case):
    def test_zip_map_gives_a_dict_for_each_row(self) -> None:
        for element, attribute, labels in ((STRING, "strings", ["b", "ä", "a"]), (INT64, "int64s", [5, -1, 2])):
            built = model([node("ai.onnx.ml.ZipMap", "x", "maps", **{f"classlabels_{attribute}": labels}),
                           node("Identity", "maps", "y")], [tensor("x", ["n", 3])],
                          [helper.make_value_info("y", helper.make_sequence_type_proto(map_type(element)))])
            session = cleave.InferenceSession(built)
            self.assertEqual(session.get_outputs()[0].type, f"seq(map({attribute[:-1]},tensor(float)))")
            self.assertEqual(session.run(None, {"x": X})[0], [dict(zip(labels, row)) for row in X.tolist()])
            assert_same(cleave.Session(built).run({"x": X})["y"], X)

    def test_a_list_of_strings_can_be_indexed_but_not_computed_with(self) -> None:
        labels = np.array(["cat", "ü", "horse"], object)
        nodes = [node("ArgMax", "x", "best", axis=1), node("ai.onnx.ml.ArrayFeatureExtractor", "labels best", "row"),
                 node("Reshape", "row flat", "list")]
        constants = {"labels": labels, "flat": np.array([-1])}
        built = model([*nodes, node("Cast", "list", "y", to=STRING)], [tensor("x", ["n", 3])],
                      [tensor("y", ["n"], STRING)], constants)
        self.check_model(built, X, [labels[X.argmax(1)]])
        self.assertEqual(cleave.Session(built).run({"x": np.eye(3, dtype="f")})["y"].tobytes(),
                         "cat\0\0ü\0\0\0horse".encode())
        numbers = model([*nodes, node("Cast", "list", "y", to=FLOAT)], [tensor("x", ["n", 3])], [tensor("y")],
                        constants)
        self.assertRaisesRegex(cleave.Error, "strings are not supported", cleave.InferenceSession, numbers)
