#!/usr/bin/env python3
"""Writes the installed onnx package's node tests as folders. Usage: write_node_tests.py DIR

Set CLEAVE_NODE_TESTS=DIR to have lower_test run them. Tests whose inputs or outputs are not tensors are left out.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import node


def main() -> None:
    warnings.simplefilter("ignore")
    for case in node.collect_testcases(None):
        if case.model is None or case.data_sets is None:
            continue
        graph = case.model.graph
        if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
            continue
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = Path(sys.argv[1]) / case.name / f"test_data_set_{number}"
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(case.model, folder.parent / "model.onnx")
            for role, values in (("input", inputs), ("output", outputs)):
                for index, value in enumerate(values):
                    is_proto = isinstance(value, onnx.TensorProto)
                    proto = value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))
                    (folder / f"{role}_{index}.pb").write_bytes(proto.SerializeToString())


if __name__ == "__main__":
    main()
