#!/usr/bin/env python3
"""Writes the benchmark workloads: DIR/NAME/{model.onnx, in_0.npz, out_0.npz}.

Usage: make.py DIR [NAME...]. Needs numpy, onnx and onnxruntime, which computes the expected outputs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from builder import ML, Builder, Spec

F32, I64 = np.float32, np.int64
Workload = Callable[[Builder], onnx.ModelProto]
WORKLOADS: dict[str, Workload] = {}


def workload(build: Workload) -> Workload:
    WORKLOADS[build.__name__] = build
    return build


def conv(g: Builder, x: str, cin: int, cout: int, k: int, stride: int = 1, pad: int | None = None,
         gain: float = 2.0) -> str:
    pad = k // 2 if pad is None else pad
    weight = g.normal(cout, cin, k, k, scale=(gain / (cin * k * k)) ** 0.5)
    return g.Conv(x, weight, g.normal(cout, scale=0.05), kernel_shape=[k, k], strides=[stride] * 2, pads=[pad] * 4)


def dense(g: Builder, x: str, cin: int, cout: int, gain: float = 1.0) -> str:
    return g.Add(g.MatMul(x, g.normal(cin, cout, scale=(gain / cin) ** 0.5)), g.normal(cout, scale=0.05))


@workload
def branch_cnn(g: Builder) -> onnx.ModelProto:
    """One If between small convolutions: a few microseconds of work, so overhead shows."""
    x, condition = g.input("input", g.normal(1, 1, 28, 28)), g.input("condition", np.array([True]))
    stem = g.Relu(conv(g, x, 1, 32, 3, 3, 0))
    y = g.if_(g.Gather(condition, I64(0)),
              lambda: [g.Relu(conv(g, g.Relu(conv(g, stem, 32, 64, 1)), 64, 32, 1))],
              lambda: [g.Relu(conv(g, stem, 32, 32, 1))], [(F32, [1, 32, 9, 9])])
    for _ in range(2):
        y = g.Relu(conv(g, y, 32, 32, 3, 3, 0))
    return g.model(output=(y, (F32, [1, 32, 1, 1])))


@workload
def sinkhorn(g: Builder) -> onnx.ModelProto:
    """Ten log-domain Sinkhorn iterations over 2000 matrices: 169 million exponentials."""
    scores = g.input("scores", g.rng.random((2000, 65, 65), dtype=F32))
    log_mu, log_nu = (g.input(n, g.rng.random((2000, 65), dtype=F32)) for n in ("log_mu", "log_nu"))

    def step(_i: str, go: str, u: str, v: str) -> list[str]:
        rows = g.ReduceLogSumExp(g.Add(scores, g.Unsqueeze(v, [1])), [2], keepdims=0)
        columns = g.ReduceLogSumExp(g.Add(scores, g.Unsqueeze(u, [2])), [1], keepdims=0)
        return [go, g.Sub(log_mu, rows), g.Sub(log_nu, columns)]

    zeros = np.zeros((2000, 65), F32)
    u, v = g.loop(I64(10), True, [zeros, zeros], [(F32, [2000, 65])] * 2, step)
    return g.model(output=(g.Add(g.Add(scores, g.Unsqueeze(v, [1])), g.Unsqueeze(u, [2])), (F32, [2000, 65, 65])))


@workload
def adam(g: Builder) -> onnx.ModelProto:
    """One Adam step over 48 tensors, 12.6 million parameters: bound by memory bandwidth."""
    b1, b2 = 0.9, 0.999
    p1 = g.Mul(g.input("beta1_prod", np.array(b1**5, F32)), b1)
    p2 = g.Mul(g.input("beta2_prod", np.array(b2**5, F32)), b2)
    outputs: dict[str, tuple[str, Spec]] = {"beta1_prod_new": (p1, (F32, [])), "beta2_prod_new": (p2, (F32, []))}
    for i, shape in enumerate([(512, 1536), (1536,), (512, 512), (512,), (512, 2048), (2048,), (2048, 512), (512,),
                               (512,), (512,), (512,), (512,)] * 4):
        x, grad, m = (g.input(f"{n}{i}", g.normal(*shape)) for n in ("x", "grad", "m"))
        v = g.input(f"v{i}", np.square(g.normal(*shape)))
        m = g.Add(g.Mul(b1, m), g.Mul(1 - b1, grad))
        v = g.Add(g.Mul(b2, v), g.Mul(1 - b2, g.Mul(grad, grad)))
        update = g.Div(g.Div(m, g.Sub(1.0, p1)), g.Add(g.Sqrt(g.Div(v, g.Sub(1.0, p2))), 1e-8))
        for name, value in (("x", g.Sub(x, g.Mul(0.01, update))), ("m", m), ("v", v)):
            outputs[f"{name}{i}_new"] = (value, (F32, shape))
    return g.model(**outputs)


@workload
def lstm_decoder(g: Builder) -> onnx.ModelProto:
    """Greedy decoding of 64 tokens, with a data-dependent exit test: matrix-vector products in a loop."""
    width, vocabulary = 256, 4000
    table = g.const(g.normal(vocabulary, width))
    state = [g.input("token", np.array([1], I64)), g.input("h", g.normal(1, width)), g.input("c", g.normal(1, width))]
    stop = g.input("stop_token", np.array([0], I64))

    def step(_i: str, _go: str, token: str, h: str, c: str) -> list[str]:
        gates = dense(g, g.Concat(g.Gather(table, token), h, axis=1), 2 * width, 4 * width, gain=4.0)
        i, f, o, z = g.Split(gates, axis=1, num_outputs=4, outputs=4)
        c = g.Add(g.Mul(g.Sigmoid(f), c), g.Mul(g.Sigmoid(i), g.Tanh(z)))
        h = g.Mul(g.Sigmoid(o), g.Tanh(c))
        token = g.ArgMax(dense(g, h, width, vocabulary, gain=16.0), axis=1, keepdims=0)
        return [g.Squeeze(g.Not(g.Equal(token, stop)), [0]), token, h, c, token]

    specs = [(I64, [1]), (F32, [1, width]), (F32, [1, width])]
    _, h, _, tokens = g.loop(I64(64), True, state, specs, step, scans=[(I64, [1])])
    return g.model(tokens=(tokens, (I64, ["length", 1])), h_last=(h, (F32, [1, width])))


@workload
def skipnet(g: Builder) -> onnx.ModelProto:
    """A 38-layer residual network on 32x32 images in which a learned gate may skip each of 15 blocks."""
    x, channels, size = g.Relu(conv(g, g.input("image", g.normal(1, 3, 32, 32)), 3, 16, 3)), 16, 32

    def residual(x: str, cin: int, cout: int, stride: int) -> str:
        y = conv(g, g.Relu(conv(g, x, cin, cout, 3, stride)), cout, cout, 3, gain=0.2)
        return g.Relu(g.Add(y, x if stride == 1 else conv(g, x, cin, cout, 1, stride)))

    def gated(x: str, width: int, size: int) -> str:
        score = dense(g, g.Flatten(g.GlobalAveragePool(x)), width, 1)
        return g.if_(g.Squeeze(g.Greater(score, 0.0), [0, 1]), lambda: [residual(x, width, width, 1)],
                     lambda: [x], [(F32, [1, width, size, size])])

    for stage, width in enumerate((16, 32, 64)):
        x = residual(x, channels, width, 2 if stage else 1)
        channels, size = width, size // (2 if stage else 1)
        for _ in range(5):
            x = gated(x, width, size)
    return g.model(logits=(dense(g, g.Flatten(g.GlobalAveragePool(x)), 64, 10), (F32, [1, 10])))


@workload
def early_exit(g: Builder) -> onnx.ModelProto:
    """A six-layer transformer encoder with a confidence test after each layer: Ifs nested five deep."""
    length, width, heads, layers = 128, 384, 12, 6
    thresholds = g.input("thresholds", np.array([2, 2, 2, 0, 0], F32))  # leaves after layer four

    def norm(x: str) -> str:
        return g.LayerNormalization(x, 1 + g.normal(width, scale=0.05), g.normal(width, scale=0.05), axis=-1)

    def encode(x: str) -> str:
        q, k, v = (g.Transpose(g.Reshape(dense(g, x, width, width), [1, length, heads, width // heads]), perm=perm)
                   for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        weights = g.Softmax(g.Mul(g.MatMul(q, k), (width // heads) ** -0.5), axis=-1)
        mixed = g.Reshape(g.Transpose(g.MatMul(weights, v), perm=[0, 2, 1, 3]), [1, length, width])
        x = norm(g.Add(x, dense(g, mixed, width, width)))
        y = dense(g, x, width, 4 * width)
        y = g.Mul(g.Mul(y, g.Add(g.Erf(g.Div(y, 2**0.5)), 1.0)), 0.5)
        return norm(g.Add(x, dense(g, y, 4 * width, width)))

    def layer(x: str, depth: int) -> str:
        x = encode(x)
        scores = g.Softmax(dense(g, g.Gather(x, I64(0), axis=1), width, 3), axis=-1)
        if depth == layers - 1:
            return scores
        sure = g.Greater(g.ReduceMax(scores, keepdims=0), g.Gather(thresholds, I64(depth)))
        return g.if_(sure, lambda: [scores], lambda: [layer(x, depth + 1)], [(F32, [1, 3])])

    return g.model(scores=(layer(g.input("embeddings", g.normal(1, length, width)), 0), (F32, [1, 3])))


@workload
def resnet50(g: Builder) -> onnx.ModelProto:
    """No control flow: 8.2 GFLOP of convolutions, the measure of the kernels alone."""
    x = g.Relu(conv(g, g.input("image", g.normal(1, 3, 224, 224)), 3, 64, 7, 2))
    x, channels = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            y = g.Relu(conv(g, g.Relu(conv(g, x, channels, width, 1)), width, width, 3, stride))
            shortcut = x if block else conv(g, x, channels, 4 * width, 1, stride, gain=1.0)
            x, channels = g.Relu(g.Add(conv(g, y, width, 4 * width, 1, gain=0.2), shortcut)), 4 * width
    return g.model(logits=(dense(g, g.Flatten(g.GlobalAveragePool(x)), 2048, 1000), (F32, [1, 1000])))


@workload
def mobilenet_v2(g: Builder) -> onnx.ModelProto:
    """No control flow: depthwise convolutions and batch norms, where memory traffic counts as much as arithmetic."""

    def unit(x: str, cin: int, cout: int, k: int, stride: int = 1, groups: int = 1, clip: bool = True) -> str:
        weight = g.normal(cout, cin // groups, k, k, scale=((2 if clip else 1) * groups / (cin * k * k)) ** 0.5)
        x = g.Conv(x, weight, kernel_shape=[k, k], strides=[stride] * 2, pads=[k // 2] * 4, group=groups)
        gain, bias, mean, variance = (g.normal(cout, scale=0.05) for _ in range(4))
        x = g.BatchNormalization(x, 1 + gain, bias, mean, 1 + variance)
        return g.Clip(x, F32(0), F32(6)) if clip else x

    x, channels = unit(g.input("image", g.normal(1, 3, 224, 224)), 3, 32, 3, 2), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, width, blocks, stride in stages:
        for block in range(blocks):
            wide = channels * expansion
            y = unit(x, channels, wide, 1) if expansion > 1 else x
            y = unit(unit(y, wide, wide, 3, 1 if block else stride, groups=wide), wide, width, 1, clip=False)
            x, channels = g.Add(x, y) if block else y, width
    pooled = g.Flatten(g.GlobalAveragePool(unit(x, channels, 1280, 1)))
    return g.model(logits=(dense(g, pooled, 1280, 1000), (F32, [1, 1000])))


def collatz(g: Builder) -> str:
    def step(i: str, go: str, n: str, total: str) -> list[str]:
        n = g.if_(g.Equal(g.Mod(n, I64(2)), I64(0)), lambda: [g.Div(n, I64(2))],
                  lambda: [g.Add(g.Mul(n, I64(3)), I64(1))], [(I64, [])])
        n = g.Where(g.Equal(n, I64(1)), g.Add(i, I64(27)), n)
        return [go, n, g.Add(total, n)]

    trips, start = g.input("trips", np.array(100_000, I64)), g.input("start", np.array(27, I64))
    return g.loop(trips, True, [start, I64(0)], [(I64, [])] * 2, step)[1]


@workload
def scalar_loop(g: Builder) -> onnx.ModelProto:
    """100,000 Collatz steps, an If inside a Loop: the cost of control flow and nothing else."""
    return g.model(total=(collatz(g), (I64, [])))


@workload
def split_pays(g: Builder) -> onnx.ModelProto:
    """That loop beside an independent tower of 15 GFLOP of convolutions: each has a device that suits it."""
    x, channels = g.input("image", g.normal(1, 3, 160, 160)), 3
    for width, stride in [(64, 1), (128, 2), *[(128, 1)] * 3, (256, 2), *[(256, 1)] * 4]:
        x, channels = g.Relu(conv(g, x, channels, width, 3, stride)), width
    return g.model(features=(g.Flatten(g.GlobalAveragePool(x)), (F32, [1, channels])), total=(collatz(g), (I64, [])))


@workload
def two_towers(g: Builder) -> onnx.ModelProto:
    """Two independent recurrent loops, each too fine-grained to split: only running both at once helps."""
    width, steps = 128, 400

    def tower(name: str) -> str:
        sequence = g.input(name, g.normal(steps, 1, width))

        def step(i: str, go: str, h: str) -> list[str]:
            return [go, g.Tanh(dense(g, g.Concat(g.Gather(sequence, i), h, axis=1), 2 * width, width, gain=0.8))]

        return g.loop(I64(steps), True, [np.zeros((1, width), F32)], [(F32, [1, width])], step)

    return g.model(score=(g.ReduceSum(g.Mul(tower("query"), tower("item")), keepdims=0), (F32, [])))


def forest(g: Builder, rows: int, trees: int, leaves: int, depth: int) -> onnx.ModelProto:
    """Each tree is grown on samples of the input's distribution, so that rows spread over its leaves."""
    features = 32
    samples = g.normal(8 * leaves, features)
    nodes: list[tuple[int, int, str, int, float, int, int]] = []
    for tree in range(trees):
        groups = [(samples, 0)]
        for number, (group, level) in enumerate(groups):
            if level == depth or len(group) < 8 or len(groups) >= 2 * leaves - 1:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0))
                continue
            feature = int(g.rng.integers(features))
            threshold = float(np.quantile(group[:, feature], g.rng.uniform(0.1, 0.9)))
            nodes.append((tree, number, "BRANCH_LEQ", feature, threshold, len(groups), len(groups) + 1))
            groups += [(group[(group[:, feature] <= threshold) == side], level + 1) for side in (True, False)]
    keys = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    attributes: dict[str, Any] = {f"nodes_{key}": column for key, column in zip(keys, zip(*nodes))}
    voting_trees, voters = zip(*(node[:2] for node in nodes if node[2] == "LEAF"))
    y = g.TreeEnsembleRegressor(g.input("x", g.normal(rows, features)), domain=ML, n_targets=1,
                                target_treeids=voting_trees, target_nodeids=voters, target_ids=[0] * len(voters),
                                target_weights=g.normal(len(voters), scale=0.1).tolist(), **attributes)
    return g.model(y=(y, (F32, [rows, 1])))


@workload
def boosted_trees(g: Builder) -> onnx.ModelProto:
    """300 trees of depth 6, as XGBoost grows them, on 1,000 rows."""
    return forest(g, 1000, 300, 64, 6)


@workload
def boosted_trees_one_row(g: Builder) -> onnx.ModelProto:
    """The same trees on one row, as in a server."""
    return forest(g, 1, 300, 64, 6)


@workload
def random_forest(g: Builder) -> onnx.ModelProto:
    """100 uneven trees of about 1,000 leaves, as scikit-learn grows them, on 1,000 rows."""
    return forest(g, 1000, 100, 1000, 30)


def write_case(folder: Path, model: bytes, feeds: dict[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    np.savez(folder / "in_0.npz", **feeds)
    np.savez(folder / "out_0.npz", **dict(zip((o.name for o in session.get_outputs()), session.run(None, feeds))))


def write(name: str, folder: Path, seed: int = 0) -> None:
    g = Builder(seed)
    model = WORKLOADS[name](g)
    onnx.checker.check_model(model)
    write_case(folder, model.SerializeToString(), g.feeds)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for workload_name in sys.argv[2:] or WORKLOADS:
        write(workload_name, Path(sys.argv[1]) / workload_name)
        print(workload_name)
