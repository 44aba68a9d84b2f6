#!/usr/bin/env python3
"""Writes single ops with random sizes and attributes, and ONNX Runtime's results, as case folders.

Usage: write_random_cases.py DIR [COUNT_PER_OP] [SEED]. Set CLEAVE_CASES=DIR to have cases_test run them.
Each parameter is a constant or an input at random. Draws that ONNX Runtime refuses are left out.
"""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
from onnx import helper

Array: TypeAlias = np.ndarray[Any, Any]
pick = random.choice
between = random.randint


@dataclass
class Draw:
    op: str
    inputs: list[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 21
    domain: str = ""
    #: The indices of outputs that the node leaves out, and of inputs that must be constants.
    skipped: tuple[int, ...] = ()
    constants: tuple[int, ...] = ()
    #: This node takes the first output as its first input, and its own outputs are the model's.
    then: Draw | None = None


def floats(*shape: int) -> Array:
    return np.asarray(np.random.standard_normal(shape), np.float32)


def ints(values: Any) -> Array:
    return np.asarray(values, np.int64)


def sizes(rank: int, low: int = 1, high: int = 5) -> list[int]:
    return [between(low, high) for _ in range(rank)]


def maybe(value: Array) -> Array | None:
    return pick([value, None])


def some_axes(rank: int) -> list[int]:
    return [axis - pick([0, rank]) for axis in random.sample(range(rank), between(1, rank))]


def padding(kernel: list[int], modes: list[str]) -> dict[str, Any]:
    explicit = {"pads": [between(0, taps - 1) for taps in kernel * 2]}
    return {"strides": sizes(len(kernel), 1, 3)} | pick([explicit, explicit, {"auto_pad": pick(modes)}])


def conv() -> Draw:
    kernel, group = sizes(between(1, 3), 1, 4), between(1, 3)
    channels, outputs = sizes(2, 1, 3)
    attributes = padding(kernel, ["VALID", "SAME_UPPER", "SAME_LOWER"]) | {"group": group}
    if "pads" in attributes:
        attributes["dilations"] = sizes(len(kernel), 1, 2)
    x, bias = floats(between(1, 2), group * channels, *sizes(len(kernel), 1, 9)), maybe(floats(group * outputs))
    if pick([True, False]):
        return Draw("Conv", [x, floats(group * outputs, channels, *kernel), bias], attributes)
    attributes["output_padding"] = [between(0, stride - 1) for stride in attributes["strides"]]
    if "auto_pad" in attributes:  # With a stride beyond the kernel, ONNX Runtime's size is not the specified one.
        attributes["strides"] = [min(pair) for pair in zip(attributes["strides"], kernel)]
        del attributes["output_padding"]
    return Draw("ConvTranspose", [x, floats(group * channels, outputs, *kernel), bias], attributes)


def pool() -> Draw:
    op, kernel = pick(["MaxPool", "AveragePool", "LpPool"]), sizes(between(1, 3), 1, 4)
    attributes = padding(kernel, ["VALID"]) | {"kernel_shape": kernel, "ceil_mode": between(0, 1)}
    attributes[{"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]] = 1
    attributes |= pick([{}, {"count_include_pad": 0}]) if op == "AveragePool" else {}
    x = floats(between(1, 2), between(1, 3), *sizes(len(kernel), 4, 9))
    return Draw(op, [x], attributes, between(1, 2) if op == "MaxPool" else 1)


def slice_() -> Draw:
    x = floats(*sizes(between(1, 3), 0, 6))
    axes = some_axes(x.ndim)
    starts, ends = ([pick([between(-8, 8), between(-3, 3), 1 << 62, -(1 << 63)]) for _ in axes] for _ in range(2))
    steps = maybe(ints([pick([1, 2, 3, -1, -2]) for _ in axes]))
    return Draw("Slice", [x, ints(starts), ints(ends), ints(axes), steps])


def pad() -> Draw:
    x = floats(*sizes(between(1, 3), 3, 6))
    axes, mode = some_axes(x.ndim), pick(["constant", "edge", "reflect", "wrap"])
    pads = ints(sizes(2 * len(axes), -1 if mode in ("constant", "edge") else 0, 2))
    return Draw("Pad", [x, pads, maybe(floats()), ints(axes)], {"mode": mode})


def reshape() -> Draw:
    x = floats(*sizes(between(1, 4), 1, 4))
    target = random.sample(x.shape, x.ndim)
    target = [0 if size == old and pick([True, False]) else size for size, old in zip(target, x.shape)]
    target[between(0, x.ndim - 1)] = -1
    return pick([Draw("Reshape", [x, ints(target)]), Draw("Squeeze", [x]),
                 Draw("Unsqueeze", [x, ints(some_axes(x.ndim))]), Draw("Tile", [x, ints(sizes(x.ndim, 0, 2))]),
                 Draw("Expand", [x, ints([2] + [pick([1, size if size > 1 else 3]) for size in x.shape])])])


def reduce() -> Draw:
    x = floats(*sizes(between(1, 4)))
    op = pick(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"])
    data = pick([x, x.astype(np.float64), (x * 3).astype(np.int32)]) if op != "LogSumExp" else x
    return Draw("Reduce" + op, [data, maybe(ints(some_axes(x.ndim)))], {"keepdims": between(0, 1)})


def resize() -> Draw:
    x, mode = floats(1, 2, *sizes(2, 2, 9)), pick(["nearest", "linear", "cubic"])
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    attributes = {"mode": mode, "coordinate_transformation_mode": pick(transformations)}
    if mode == "nearest":
        attributes["nearest_mode"] = pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    scales = np.array([1, 1] + [pick([0.5, 0.6, 1.5, 2, 2.3, 3]) for _ in range(2)], np.float32)
    inputs: list[Array | None] = pick([[x, None, scales], [x, None, None, ints([1, 2, *sizes(2, 2, 12)])]])
    return Draw("Resize", inputs, attributes)


def grid_sample() -> Draw:
    attributes = {"mode": pick(["linear", "nearest", "cubic"]), "align_corners": between(0, 1),
                  "padding_mode": pick(["zeros", "border", "reflection"])}
    return Draw("GridSample", [floats(2, 2, *sizes(2, 2, 6)), floats(2, 3, 4, 2)], attributes)


def regions() -> Draw:
    corners = np.abs(floats(3, 2)) * 4
    boxes = np.concatenate([corners - 1, corners + np.abs(floats(3, 2)) * 5], axis=1)
    attributes = {"mode": pick(["avg", "max"]), "output_height": 2, "output_width": 3, "sampling_ratio": between(0, 2),
                  "coordinate_transformation_mode": pick(["half_pixel", "output_half_pixel"])}
    with_images = np.concatenate([np.array([[0], [1], [0]], np.float32), boxes], axis=1)
    return pick([Draw("RoiAlign", [floats(2, 2, 7, 8), boxes, ints([0, 1, 0])], attributes),
                 Draw("MaxRoiPool", [floats(2, 2, 7, 8), with_images], {"pooled_shape": [2, 2]}),
                 Draw("NonMaxSuppression", [boxes[None], floats(1, 2, 3), ints([2]), np.array([0.2], np.float32)])])


def recurrent() -> Draw:
    op, gates, states = pick([("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
    direction, (time, batch, width, hidden) = pick(["forward", "reverse", "bidirectional"]), sizes(4, 1, 4)
    sides = 2 if direction == "bidirectional" else 1
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": hidden} | pick([{}, {"clip": 0.8}])
    attributes |= {"GRU": {"linear_before_reset": between(0, 1)}, "LSTM": {"input_forget": between(0, 1)}}.get(op, {})
    inputs = [floats(time, batch, width), floats(sides, gates * hidden, width), floats(sides, gates * hidden, hidden),
              maybe(floats(sides, 2 * gates * hidden)), maybe(np.array(sizes(batch, 1, time), np.int32)),
              *(maybe(floats(sides, batch, hidden)) for _ in range(states))]
    return Draw(op, inputs + [maybe(floats(sides, 3 * hidden))] * (states - 1), attributes, 1 + states)


def product() -> Draw:
    batch, (m, k, n) = sizes(between(0, 3), 1, 3), sizes(3, 0, 4)
    a, b = ([pick([1, size]) for size in batch[between(0, len(batch)):]] for _ in range(2))
    equation, shapes = pick([("...ij,...jk", [[2, m, k], [2, k, n]]), ("iij,jk,kl->li", [[m, m, k], [k, n], [n, 2]]),
                             ("bi,bj->bji", [[2, m], [2, n]]), ("ab,Cd->C", [[m, k], [n, 2]])])
    return pick([Draw("MatMul", [floats(*pick([[*a, m, k + 1], [k + 1]])), floats(*pick([[*b, k + 1, n], [k + 1]]))]),
                 Draw("Einsum", [floats(*shape) for shape in shapes], {"equation": equation})])


def fourier() -> Draw:
    length = pick([5, 8, 12, 1024, 1200, 521])
    signal, axis = floats(2, length, between(1, 2)) / np.float32(length), ints(pick([1, -2]))
    half = signal.shape[2] == 1 and between(0, 1)
    return pick([Draw("DFT", [signal, maybe(ints(length + between(-2, 2))), axis],
                      {"onesided": half, "inverse": not half and between(0, 1)}),
                 Draw("STFT", [floats(2, 40, 1), ints(between(1, 9)), floats(pick([8, 11]))], {"onesided": half})])


def integer_arithmetic() -> Draw:
    dtype = pick([np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint32, np.uint64])
    a, b = ((floats(*shape) * 9).astype(np.int64).astype(dtype) for shape in [(3, 4), pick([(4,), (3, 1), ()])])
    divisor = np.where((b == 0) | (b.astype(np.int64) == -1), 3, b).astype(dtype)
    return pick([Draw("Mod", [a, divisor]), Draw("Div", [a, divisor]), Draw("Sign", [a]), Draw("Max", [a, b]),
                 Draw("Pow", [a, ints(np.random.randint(0, 5, b.shape))]), Draw("Clip", [a, None, a.max(1).min()]),
                 Draw("TopK", [a, ints([between(0, 3)])], {"axis": between(-2, 1), "largest": between(0, 1)}, 2),
                 Draw("Unique", [a], {"sorted": between(0, 1)}, 4),
                 Draw("CumSum", [a, ints(between(-2, 1))], {"exclusive": between(0, 1), "reverse": between(0, 1)}),
                 Draw("Range", [ints(between(-5, 5)), ints(between(-9, 9)), ints(pick([-3, -1, 1, 2]))])])


def write(draws: list[Draw], folder: Path) -> bool:
    """Writes one model, with a node for each draw. Returns whether ONNX Runtime could run it."""
    nodes: list[onnx.NodeProto] = []
    feeds: dict[str, Array] = {}
    constants: dict[str, Array] = {}

    def add(draw: Draw, prefix: str, first: str = "") -> list[str]:
        names = ["" if value is None else f"{prefix}x{i}" for i, value in enumerate(draw.inputs)]
        for i, value in enumerate(draw.inputs):
            if value is not None:
                is_fed = i not in draw.constants and (i == 0 or random.random() < 0.3)
                (feeds if is_fed else constants)[names[i]] = np.asarray(value)
        results = ["" if i in draw.skipped else f"{prefix}y{i}" for i in range(draw.outputs)]
        nodes.append(helper.make_node(draw.op, [first or names[0], *names[1:]], results, domain=draw.domain,
                                      **draw.attributes))
        return add(draw.then, prefix + "then_", results[0]) if draw.then else results

    outputs = [name for number, draw in enumerate(draws)
               for name in add(draw, f"{draw.op}{number}_" if len(draws) > 1 else "") if name]
    graph = helper.make_graph(
        nodes, "g",
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
         for name, x in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()])
    opsets = {"": max(draw.opset for draw in draws)} | {draw.domain: 1 for draw in draws if draw.domain}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
                              ir_version=10)
    options = onnxruntime.SessionOptions()
    # With more threads, DynamicQuantizeLSTM finds a scale for each thread's share of the batch.
    options.intra_op_num_threads = 1
    try:
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception as error:  # ONNX Runtime's exceptions share no other base
        print(f"{folder.name} is left out: {str(error).strip()[-200:]}")
        return False
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "in_0.npz", allow_pickle=False, **feeds)
    np.savez(folder / "out_0.npz", allow_pickle=False, **dict(zip(outputs, expected)))
    return True


def start(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    onnxruntime.set_default_logger_severity(4)


def write_each(families: Iterable[Callable[[], Draw]]) -> None:
    """Writes a case for each draw, as the command line asks."""
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 50
    start(int(sys.argv[3]) if len(sys.argv) > 3 else 0)
    # Several families may draw the same op.
    drawn: Counter[str] = Counter()
    for family in families:
        for _ in range(count):
            draw = family()
            write([draw], Path(sys.argv[1]) / f"{draw.op}_{drawn[draw.op]}")
            drawn[draw.op] += 1


if __name__ == "__main__":
    write_each([conv, pool, slice_, pad, reshape, reduce, resize, grid_sample, regions, recurrent, product, fourier,
                integer_arithmetic])
