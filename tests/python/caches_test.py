# mypy: allow-untyped-defs, no-check-untyped-defs
"""Caches grow in place, so these tests compare them with the interpreter wherever an old value is still held."""

import json
import tempfile
import unittest
from pathlib import Path

import cleave
import numpy as np
from common import assert_close, assert_same
from decoders_test import cli


def graph(inputs, nodes, outputs, constants=(), **more):
    declared = [{"name": name, "dtype": dtype, "shape": shape} for name, dtype, shape in inputs]
    main = {"inputs": declared, "constants": list(constants), "nodes": nodes, "outputs": outputs, **more}
    return json.dumps({"format": "cleave", "opsets": {"": 21, "com.microsoft": 1, "cleave": 1},
                       "functions": {"main": main}}).encode()


def node(op, inputs, outputs, domain="", **attributes):
    return {"op": op, "domain": domain, "inputs": inputs.split(","), "outputs": outputs.split(","),
            "attributes": attributes}


# It appends, and only then looks at the row that `at` names, which fails if there is none.
APPENDING = graph(
    [("x", "float32", ["batch", 3, "new", 4]), ("at", "int64", [1]), ("past", "float32", ["batch", 3, "old", 4])],
    [node("Concat", "past,x", "present", axis=2), node("Gather", "present,at", "row", axis=2),
     node("ReduceSum", "past", "before", keepdims=0)],
    ["row", "before", "present"], carried=[{"input": "past", "output": "present"}])

GROUPED = graph(
    [("qkv", "float32", ["batch", "new", 48]), ("last", "int32", ["batch"]), ("total", "int32", []),
     ("keys", "float32", ["batch", 2, "old", 4]), ("values", "float32", ["batch", 2, "old", 4])],
    [node("GroupQueryAttention", "qkv,,,keys,values,last,total", "y,next_keys,next_values", "com.microsoft",
          num_heads=8, kv_num_heads=2)],
    ["y", "next_keys", "next_values"],
    carried=[{"input": "keys", "output": "next_keys"}, {"input": "values", "output": "next_values"}])


class Streams(unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(0)

    def sessions(self, model):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "model.json").write_bytes(model)
        cli("compile", folder / "model.json", "-o", folder / "model.cleave")
        return {"cpu": cleave.Session(model), "opencl": cleave.Session(model, device="opencl:0"),
                "bundle": cleave.Session(folder / "model.cleave")}

    def whole_numbers(self, *shape):
        return self.random.integers(-9, 9, shape).astype(np.float32)

    def test_failed_calls_and_saved_or_given_states_leave_each_stream_its_own_cache(self):
        for name, session in self.sessions(APPENDING).items():
            streams = [session.stream(), session.stream()]
            pasts = [np.zeros((2, 3, 0, 4), np.float32)] * 2
            saved = []
            for call in range(80):
                with self.subTest(name, call=call):
                    which, event = self.random.integers(2), self.random.integers(8) if call > 8 else 7
                    x = self.whole_numbers(2, 3, self.random.integers(1, 4), 4)
                    inputs = {"x": x, "at": [-1]}
                    if event == 0:
                        with self.assertRaisesRegex(cleave.Error, "out of range"):
                            streams[which].run({"x": x + 50, "at": [1000]})
                    if event == 1:
                        inputs["past"] = streams[1 - which].state()["present"]
                        pasts[which] = pasts[1 - which]
                        saved.append((inputs["past"], pasts[which]))
                    got = streams[which].run(inputs)
                    assert_same(got["row"], x[:, :, -1:])
                    assert_same(got["before"], pasts[which].sum())
                    pasts[which] = np.concatenate([pasts[which], x], 2)
            for held, wanted in [*saved, *zip((stream.state()["present"] for stream in streams), pasts)]:
                assert_same(held, wanted)

    def test_grouped_attention_appends_to_rows_of_any_length_and_goes_back(self):
        # Each call has so many new tokens, after which the rows have these lengths.
        calls = [(3, [3, 3]), (1, [4, 4]), (1, [5, 5]), (2, [7, 7]), (1, [8, 8]), (1, [4, 4]), (1, [5, 5]), (1, [6, 3]),
                 (1, [7, 4]), (3, [10, 7]), (1, [11, 11]), (1, [12, 12]), (4, [4, 2]), (1, [5, 3])]
        for name, session in self.sessions(GROUPED).items():
            stream, reference = session.stream(), cleave.Session(GROUPED, reference=True).stream()
            for number, (new, lengths) in enumerate(calls):
                with self.subTest(name, call=number):
                    inputs = {"qkv": self.whole_numbers(2, new, 48) / 4, "last": np.array(lengths, np.int32) - 1,
                              "total": np.array(max(lengths), np.int32)}
                    assert_close(stream.run(inputs)["y"], reference.run(inputs)["y"])
                    for output, wanted in reference.state().items():
                        assert_same(stream.state()[output], wanted)


class FirstIteration(unittest.TestCase):
    def test_a_loop_that_treats_its_first_iteration_apart_runs_any_number_of_times(self):
        def side(*nodes):
            return {"nodes": nodes, "outputs": nodes[-1]["outputs"]}

        step = {"op": "if", "inputs": ["first"], "outputs": ["next"], "then": side(node("Neg", "all", "negated")),
                "else": side(node("Concat", "all,x", "longer", axis=1))}
        loop = {"op": "while", "inputs": ["yes", "zero", "x"], "state": ["first", "n", "all"],
                "outputs": ["unused", "count", "y"], "cond": side(node("Less", "n,trips", "more")),
                "body": {"nodes": [step, node("Add", "n,one", "n1")], "outputs": ["no", "n1", "next"]}}
        constants = [{"name": name, "dtype": dtype, "data": data} for name, dtype, data in
                     (("yes", "bool", True), ("no", "bool", False), ("zero", "int64", 0), ("one", "int64", 1))]
        session = cleave.Session(graph([("x", "float32", [2, "width"]), ("trips", "int64", [])], [loop],
                                       ["unused", "count", "y"], constants))
        for width, trips in ((3, 0), (3, 1), (3, 2), (3, 20), (1, 5), (0, 3), (2, 0)):
            x = np.arange(2 * width, dtype=np.float32).reshape(2, width)
            got = session.run({"x": x, "trips": trips})
            assert_same(got["y"], np.concatenate([-x] + [x] * (trips - 1), 1) if trips else x)
            self.assertEqual((got["unused"], got["count"]), (trips == 0, trips))
