"""Trains small models with scikit-learn, XGBoost and LightGBM, and compares cleave with ONNX Runtime on their exports.

Usage: check_trained.py [PART_OF_A_NAME]    scripts/test-programs runs this.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import cleave
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

RNG = np.random.default_rng(0)
X = RNG.standard_normal((500, 6), np.float32)
X[:, 5] = RNG.integers(0, 8, 500)
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
VALUE = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 5] % 3 - 1
TARGETS = {"two classes": (VALUE > 0) * 4 + 3,
           "three words": np.array(["low", "mid", "höher"])[np.digitize(VALUE, [-1, 1])]}
TRAINING = slice(300)


def classifiers() -> Iterator[Any]:
    yield from (linear_model.LogisticRegression(), linear_model.RidgeClassifier(), svm.LinearSVC(),
                linear_model.SGDClassifier(loss="log_loss"), svm.SVC(), svm.SVC(probability=True),
                svm.SVC(kernel="poly"), svm.NuSVC(),
                tree.DecisionTreeClassifier(), ensemble.RandomForestClassifier(21),
                ensemble.ExtraTreesClassifier(11), ensemble.GradientBoostingClassifier(n_estimators=20),
                ensemble.HistGradientBoostingClassifier(max_iter=10), ensemble.AdaBoostClassifier(n_estimators=5),
                naive_bayes.GaussianNB(), neighbors.KNeighborsClassifier(),
                neural_network.MLPClassifier(8, max_iter=20),
                calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2))


def others() -> Iterator[Any]:
    yield from (linear_model.LinearRegression(), svm.SVR(), svm.OneClassSVM(), tree.DecisionTreeRegressor(),
                ensemble.RandomForestRegressor(20), ensemble.GradientBoostingRegressor(n_estimators=20),
                ensemble.IsolationForest(n_estimators=4), cluster.KMeans(3), decomposition.PCA(3),
                preprocessing.Normalizer(), preprocessing.Normalizer("max"),
                preprocessing.KBinsDiscretizer(encode="onehot-dense"))


def of_scikit_learn(estimator: Any, x: np.ndarray, y: np.ndarray) -> Any:
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return skl2onnx.to_onnx(estimator.fit(x[TRAINING], y[TRAINING]), x[:1], target_opset={"": 17, "ai.onnx.ml": 3})


def of_booster(booster: Any, x: np.ndarray, y: np.ndarray, **fitting: Any) -> Any:
    convert = onnxmltools.convert_xgboost if isinstance(booster, xgboost.XGBModel) else onnxmltools.convert_lightgbm
    return convert(booster.fit(x[TRAINING], y[TRAINING], **fitting), initial_types=[("X", FloatTensorType([None, 6]))])


def cases() -> Iterator[tuple[str, Any, Any, np.ndarray, np.ndarray, dict[str, Any]]]:
    small: dict[str, Any] = {"n_estimators": 20, "n_jobs": 1}
    for name, y in TARGETS.items():
        yield from ((name, of_scikit_learn, each, X, y, {}) for each in classifiers())
        yield name, of_booster, xgboost.XGBClassifier(**small), HOLED, np.unique(y, return_inverse=True)[1], {}
        yield name, of_booster, lightgbm.LGBMClassifier(**small, verbose=-1), HOLED, y, {}
        steps = impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()
        yield name, of_scikit_learn, pipeline.make_pipeline(*steps), HOLED, y, {}
    yield from (("values", of_scikit_learn, each, X, VALUE, {}) for each in others())
    yield "values", of_booster, xgboost.XGBRegressor(**small), HOLED, VALUE, {}
    yield "categories", of_booster, lightgbm.LGBMRegressor(**small, verbose=-1), X, VALUE, {"categorical_feature": [5]}


def assert_agree(got: Any, wanted: Any) -> None:
    if isinstance(wanted, list):
        assert [list(row) for row in got] == [list(row) for row in wanted], "the maps have other keys"
        got, wanted = (np.array([list(row.values()) for row in rows]) for rows in (got, wanted))
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(got, wanted, 1e-3, 1e-4, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


def main(chosen: str) -> int:
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    # On several threads, it adds a forest's votes in an order whose rounding breaks their ties.
    alone = onnxruntime.SessionOptions()
    alone.intra_op_num_threads = 1
    failures = 0
    for kind, export, estimator, x, y, fitting in cases():
        name = f"{type(estimator).__name__}, {kind}"
        if chosen not in name:
            continue
        try:
            model = export(estimator, x, y, **fitting).SerializeToString()
            theirs = onnxruntime.InferenceSession(model, alone)
        except Exception as error:
            print(f"{name}: skipped, as it cannot be exported for ONNX Runtime: {str(error)[:80]!r}")
            continue
        try:
            ours = cleave.InferenceSession(model)
            assert [value.type for value in ours.get_outputs()] == [value.type for value in theirs.get_outputs()]
            for rows in (x[TRAINING.stop:], x[-1:]):
                for got, wanted in zip(ours.run(None, {"X": rows}), theirs.run(None, {"X": rows}), strict=True):
                    assert_agree(got, wanted)
            print(f"{name}: agrees", flush=True)
        except (AssertionError, cleave.Error) as error:
            failures += 1
            print(f"{name}: FAILED: {error}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main("".join(sys.argv[1:])))
