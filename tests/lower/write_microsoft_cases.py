#!/usr/bin/env python3
"""Does what write_random_cases.py does, for the ops of com.microsoft and for ONNX's narrow types.

Usage: write_microsoft_cases.py DIR [COUNT_PER_OP] [SEED]
       write_microsoft_cases.py --kept    rewrites tests/cases/microsoft, which has one model for each family of ops
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from onnx import helper
from write_random_cases import Array, Draw, between, floats, maybe, padding, pick, sizes, start, write, write_each

node = partial(Draw, domain="com.microsoft")


def some(**choices: list[Any]) -> dict[str, Any]:
    """Each attribute is left out, or has one of its values."""
    return {name: pick(values) for name, values in choices.items() if between(0, 1)}


def codes(dtype: type, *shape: int) -> Array:
    """Signed codes keep to 7 bits, since ONNX Runtime's products saturate on processors without VNNI."""
    return np.asarray(np.random.randint(*((0, 256) if dtype == np.uint8 else (-64, 64)), shape), dtype)


def scales(*shape: int) -> Array:
    return np.asarray(np.random.uniform(0.005, 0.02, shape), np.float32)


def int32s(low: int, high: int, *shape: int) -> Array:
    return np.asarray(np.random.randint(low, high + 1, shape), np.int32)


def byte_type() -> type:
    return pick([np.uint8, np.int8])


def sometimes_float16(draw: Draw) -> Draw:
    if between(0, 3) == 0:
        draw.inputs = [x.astype(np.float16) if x is not None and x.dtype == np.float32 else x for x in draw.inputs]
    return draw


def rotary_tables(count: int, width: int) -> list[Array]:
    angles = floats(count, width // 2) * 3
    return [np.cos(angles), np.sin(angles)]


def rotary_embedding() -> Draw:
    (batch, heads, time), width = sizes(3, 1, 3), pick([4, 8, 12])
    turned = pick([0, 2, width])
    attributes = some(interleaved=[0, 1]) | ({"rotary_embedding_dim": turned, "num_heads": heads} if turned else {})
    x = pick([floats(batch, time, heads * width), floats(batch, heads, time, width)])
    ids = pick([int32s(0, 8, batch, time), int32s(0, 5, 1)]).astype(np.int64)
    return sometimes_float16(node("RotaryEmbedding", [x, ids, *rotary_tables(9, turned or width)], attributes))


def group_query_attention() -> Draw:
    groups, width, phase = between(1, 2), pick([16, 32]), pick(["prompt", "token", "chunk"])
    heads, batch = groups * between(1, 3), 1 if phase == "chunk" else between(1, 3)
    time = 1 if phase == "token" else between(2, 5)
    total = time + (0 if phase == "prompt" else between(1, 5))
    reach = pick([some(local_window_size=[-1, 1, 3]), some(causal=[0, 1])])
    # The outputs for a prompt's padding are not specified, and differ from ONNX Runtime's if there is a window.
    lengths = int32s(1 if phase == "prompt" and "local_window_size" not in reach else time, total, batch)
    lengths[0] = total
    capacity = pick([total - time, total - time, total, total + 2])
    past: list[Array | None] = [floats(batch, groups, capacity, width) for _ in range(2)]
    if phase == "prompt" and between(0, 2) == 0:
        past = [None, None]
    attributes = {"num_heads": heads, "kv_num_heads": groups}
    attributes |= some(scale=[0.0, 0.3], softcap=[0.0, 1.5], do_rotary=[1], rotary_interleaved=[0, 1],
                       smooth_softmax=[0, 1]) | reach
    fresh: list[Array | None] = pick([[floats(batch, time, count * width) for count in (heads, groups, groups)],
                                      [floats(batch, time, (heads + 2 * groups) * width), None, None]])
    rotary: list[Array | None] = [None] * 3
    if "do_rotary" in attributes:
        rotary = [*rotary_tables(16, pick([16, width])), maybe(int32s(0, 9, batch, time).astype(np.int64))]
    bias = maybe(floats(pick([1, batch]), pick([1, heads]), time, total))
    inputs = [*fresh, *past, lengths - 1, np.array(total, np.int32), *rotary, bias, pick([None, None, floats(heads)])]
    return sometimes_float16(node("GroupQueryAttention", inputs, attributes, 3))


def padding_mask(batch: int, queries: int, keys: int, with_starts: bool = False) -> Array | None:
    """Every query sees the first key, except where the mask holds starts."""
    masks = [int32s(0, 1, batch, keys), int32s(0, 1, batch, queries, keys)]
    for mask in masks:
        mask[..., 0] = 1
    ends = int32s(1, keys, batch)
    return pick([None, ends, *masks, *([np.concatenate([ends, ends // 2])] if with_starts else [])])


def multi_head_attention() -> Draw:
    (batch, heads, time, width), form = sizes(4, 1, 4), pick(["self", "cross", "cached"])
    fresh, past = time if form == "self" else between(1, 5), None if form == "cached" else pick([None, 0, 3])
    value_width, total = pick([width, 3]) if past is None and form != "cached" else width, fresh + (past or 0)
    pair = [floats(batch, heads, fresh, each) if form == "cached" else floats(batch, fresh, heads * each)
            for each in (width, value_width)]
    pasts = [None if past is None else floats(batch, heads, past, width) for _ in range(2)]
    bias = floats(heads * (2 * width + value_width))
    inputs = [floats(batch, time, heads * width), *pair, maybe(bias), padding_mask(batch, time, total),
              maybe(floats(pick([1, batch]), pick([1, heads]), time, total)), *pasts]
    attributes = {"num_heads": heads} | some(scale=[0.3], unidirectional=[0, 1], mask_filter_value=[-2.0])
    if fresh > time > 1:
        attributes.pop("unidirectional", None)
    return node("MultiHeadAttention", inputs, attributes, 1 if past is None else 3)


def attention() -> Draw:
    (batch, heads, time, width, depth), past = sizes(5, 1, 4), pick([None, None, 0, 3])
    attributes = {"num_heads": heads} | some(scale=[0.3], unidirectional=[0, 1], mask_filter_value=[-2.0])
    widths = [heads * width] * 3
    if past is None and between(0, 1):
        attributes["qkv_hidden_sizes"] = widths = [*widths[:2], heads * between(1, 4)]
    total = time + (past or 0)
    mask = padding_mask(batch, time, total, with_starts=not attributes.get("unidirectional"))
    bias = None if past is not None else maybe(floats(pick([1, batch]), pick([1, heads]), time, total))
    inputs = [floats(batch, time, depth), floats(depth, sum(widths)), floats(sum(widths)), mask,
              None if past is None else floats(2, batch, heads, past, width), bias]
    return node("Attention", inputs, attributes, 1 if past is None else 2)


def qattention() -> Draw:
    (batch, heads, time, width, depth), past, dtype = sizes(5, 1, 4), pick([None, 3]), byte_type()
    columns = 3 * heads * width
    each = pick([(), (columns,)])
    inputs = [codes(np.uint8, batch, time, depth), codes(dtype, depth, columns), floats(columns), scales(),
              scales(*each), padding_mask(batch, time, time + (past or 0)), maybe(codes(np.uint8)),
              maybe(codes(dtype, *each)), None if past is None else floats(2, batch, heads, past, width)]
    attributes = {"num_heads": heads} | some(scale=[0.3], unidirectional=[0, 1])
    return node("QAttention", inputs, attributes, 1 if past is None else 2)


def matmul_nbits() -> Draw:
    bits, block, columns = pick([2, 4, 4, 8]), pick([16, 32, 64]), between(1, 5)
    depth = pick([block * between(1, 3), between(1, 100)])
    blocks = -(-depth // block)
    zeros = pick([None, codes(np.uint8, columns, -(-blocks * bits // 8)), floats(columns, blocks) + 2 ** (bits - 1)])
    zeros = None if bits == 8 and zeros is not None and zeros.dtype == np.float32 else zeros
    steps = scales(*pick([(columns, blocks), (columns * blocks,)])) * np.float32(pick([-8, 8]) / 2**bits)
    inputs = [floats(*sizes(between(0, 2), 1, 3), depth), codes(np.uint8, columns, blocks, block * bits // 8), steps,
              zeros, None, maybe(floats(columns))]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    # ONNX Runtime has no integer kernel for the smallest blocks of 2 bits, so it does not round for them.
    attributes |= some(accuracy_level=[0, 1] if (bits, block) == (2, 16) else [0, 1, 4, 4, 4])
    return sometimes_float16(node("MatMulNBits", inputs, attributes, constants=(1, 2, 3)))


def matmul_bnb4() -> Draw:
    block, depth, columns = pick([16, 64]), between(1, 40), between(1, 7)
    count = depth * columns
    inputs: list[Array | None] = [floats(*sizes(between(1, 2), 1, 3), depth), codes(np.uint8, (count + 1) // 2),
                                  scales(-(-count // block)) * 100]
    return node("MatMulBnb4", inputs, {"K": depth, "N": columns, "block_size": block, "quant_type": between(0, 1)})


def gather_block_quantized() -> Draw:
    bits, block, outer = pick([2, 4, 8]), pick([16, 32]), sizes(between(1, 2), 1, 5)
    width = 4 * between(1, 20)
    blocks = -(-width // block)
    indices = int32s(-outer[0] - 1, outer[0], *sizes(between(0, 2), 1, 3)).astype(pick([np.int32, np.int64]))
    inputs = [codes(np.uint8, *outer, width * bits // 8), indices, scales(*outer, blocks),
              maybe(codes(np.uint8, *outer, -(-blocks * bits // 8)))]
    attributes = {"bits": bits, "block_size": block, "quantize_axis": pick([-1, len(outer)])}
    return sometimes_float16(node("GatherBlockQuantized", inputs, attributes, constants=(0, 2, 3)))


def simplified_layer_norm() -> Draw:
    x = floats(*sizes(between(1, 3), 2, 5))
    axis = between(-x.ndim, x.ndim - 1)
    attributes = {"axis": axis} | some(epsilon=[0.1])
    draw = Draw("SimplifiedLayerNormalization", [x, floats(*x.shape[axis:])], attributes, between(1, 2))
    return sometimes_float16(draw)


def skip_layer_norm(op: str) -> Draw:
    batch, time, width = *sizes(2, 1, 3), between(3, 9)
    skip = floats(*pick([(batch, time), (1, time), (time,)]), width)
    biases = [maybe(floats(width)) for _ in range(1 if "Simplified" in op else 2)]
    outputs, skipped = pick([(1, ()), (4, (1, 2)), (4, ())])
    inputs = [floats(batch, time, width), skip, floats(width), *biases]
    return sometimes_float16(node(op, inputs, some(epsilon=[0.1]), outputs, skipped=skipped))


def embed_layer_norm(is_quantized: bool) -> Draw:
    (batch, time), width, has_segments, dtype = sizes(2, 1, 4), between(3, 9), between(0, 1), np.uint8
    values = partial(codes, dtype) if is_quantized else floats
    tables = [values(7, width), values(5, width), values(2, width) if has_segments else None]
    tables += [values(width), values(width)]
    mask = (np.arange(time) < int32s(0, time, batch, 1)).astype(np.int32)
    inputs = [int32s(0, 6, batch, time), int32s(0, 1, batch, time) if has_segments else None, *tables, maybe(mask)]
    if not is_quantized:
        inputs.append(maybe(int32s(0, 4, pick([1, batch]), time)))
        return node("EmbedLayerNormalization", inputs, some(epsilon=[0.1]), between(2, 3))
    inputs += [None if table is None else make() for make in (scales, partial(codes, dtype)) for table in tables]
    return node("QEmbedLayerNormalization", inputs, some(epsilon=[0.1]), 2)


def gelu(op: str) -> Draw:
    x = floats(*sizes(between(1, 3))) * 3
    biases = {"BiasGelu": [floats(x.shape[-1])], "FastGelu": [maybe(floats(x.shape[-1]))]}
    return node(op, [x, *biases.get(op, [])], some(alpha=[0.5, 1.0]) if op == "QuickGelu" else {})


def fused_matmul() -> Draw:
    attributes = some(alpha=[0.5, -2.0], transA=[0, 1], transB=[0, 1], transBatchA=[0, 1], transBatchB=[0, 1])
    moves_batch = attributes.get("transBatchA") or attributes.get("transBatchB")
    batch, (m, k, n) = sizes(between(1 if moves_batch else 0, 2), 1, 3), sizes(3, 1, 4)

    def factor(x: Array, name: str) -> Array:
        x = np.swapaxes(x, -1, -2) if attributes.get("trans" + name) else x
        return np.ascontiguousarray(np.moveaxis(x, -2, 0) if attributes.get("transBatch" + name) else x)

    b = floats(*(batch if moves_batch else pick([batch, []])), k, n)
    return node("FusedMatMul", [factor(floats(*batch, m, k), "A"), factor(b, "B")], attributes)


def fused_gemm() -> Draw:
    (m, k, n), attributes = sizes(3), some(alpha=[0.5], beta=[0.0, 2.0], transA=[0, 1], transB=[0, 1])
    activation, names = pick([("Relu", []), ("Tanh", []), ("Sigmoid", []), ("Softplus", []), ("Softsign", []),
                              ("LeakyRelu", ["alpha"]), ("Elu", ["alpha"]), ("ThresholdedRelu", ["alpha"]),
                              ("HardSigmoid", ["alpha", "beta"]), ("Selu", ["alpha", "gamma"])])
    attributes |= {"activation": activation} | {f"activation_{name}": pick([0.2, 0.7]) for name in names}
    a = floats(*(k, m) if attributes.get("transA") else (m, k))
    b = floats(*(n, k) if attributes.get("transB") else (k, n))
    return node("FusedGemm", [a, b, maybe(floats(*pick([(n,), (m, n), (m, 1)])))], attributes)


def fused_conv() -> Draw:
    kernel, group, (batch, channels, outputs) = sizes(between(1, 2), 1, 3), between(1, 2), sizes(3, 1, 3)
    activation, values = pick([("Relu", []), ("Tanh", []), ("Sigmoid", []), ("LeakyRelu", [0.2]),
                               ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])])
    x = floats(batch, group * channels, *sizes(len(kernel), 3, 7))
    inputs = [x, floats(group * outputs, channels, *kernel), maybe(floats(group * outputs))]
    attributes = {"group": group, "activation": activation} | ({"activation_params": values} if values else {})
    if between(0, 1):
        return node("FusedConv", inputs, attributes | padding(kernel, ["VALID", "SAME_LOWER"]))
    z = floats(batch, group * outputs, *x.shape[2:])
    return node("FusedConv", [*inputs, z], attributes | {"auto_pad": "SAME_UPPER"})


def quantized_matmul(op: str) -> Draw:
    batch, (m, k, n), dtype = sizes(between(0, 2), 1, 3), sizes(3, 1, 9), byte_type()
    each = pick([(), (1,), (n,)])
    b, b_scale, b_zero, bias = codes(dtype, k, n), scales(*each), maybe(codes(dtype, *each)), maybe(floats(n))
    if op == "DynamicQuantizeMatMul":
        return node(op, [floats(*batch, m, k), b, b_scale, b_zero, bias])
    a_type = pick([np.uint8, dtype])
    return node(op, [codes(a_type, *batch, m, k), b, scales(), b_scale, maybe(codes(a_type)), b_zero, bias])


def qgemm() -> Draw:
    (m, k, n), dtype, attributes = sizes(3, 1, 7), byte_type(), some(alpha=[0.5], transA=[0, 1], transB=[0, 1])
    a_type, each = pick([np.uint8, dtype]), pick([(), (n,)])
    inputs = [codes(a_type, *(k, m) if attributes.get("transA") else (m, k)), scales(), codes(a_type),
              codes(dtype, *(n, k) if attributes.get("transB") else (k, n)), scales(*each), codes(dtype, *each),
              maybe(int32s(-999, 999, *pick([(n,), (m, n)])))]
    return node("QGemm", inputs + pick([[], [scales() * 4, codes(a_type)]]), attributes)


def dynamic_quantize_lstm() -> Draw:
    direction, (time, batch, width, hidden) = pick(["forward", "reverse", "bidirectional"]), sizes(4, 1, 4)
    sides, dtype = 2 if direction == "bidirectional" else 1, byte_type()
    each = pick([(sides,), (sides, 4 * hidden)])
    # ONNX Runtime needs all the columns to have one zero point, which must be 0 for int8.
    zero = np.full(each, 0 if dtype == np.int8 else between(100, 150), dtype)
    inputs = [floats(time, batch, width), codes(dtype, sides, width, 4 * hidden),
              codes(dtype, sides, hidden, 4 * hidden), maybe(floats(sides, 8 * hidden)),
              maybe(np.full(batch, time, np.int32)), *(maybe(floats(sides, batch, hidden)) for _ in range(2)),
              maybe(floats(sides, 3 * hidden)), scales(*each), zero, scales(*each), zero]
    attributes = {"direction": direction, "hidden_size": hidden} | some(clip=[0.8], input_forget=[0, 1])
    return node("DynamicQuantizeLSTM", inputs, attributes, 3)


def qlinear(name: str) -> Draw:
    dtype, shape, op = byte_type(), sizes(between(3, 4), 2, 5), "QLinear" + name

    def operand(*shape: int) -> list[Array | None]:
        return [codes(dtype, *shape), scales(), codes(dtype)]

    result: list[Array | None] = [scales(), codes(dtype)]
    if name in ("Add", "Mul"):
        return node(op, [*operand(*shape), *operand(*shape[between(0, len(shape)):]), *result])
    if name == "Concat":
        parts = [each for _ in range(between(2, 3)) for each in operand(*shape)]
        return node(op, result + parts, {"axis": between(-3, 2)})
    if name == "Where":
        # ONNX Runtime 1.32 crashes while it loads the model if either operand's zero point is not a constant.
        return node(op, [floats(*shape) > 0, *operand(*shape), *operand(*pick([shape, shape[1:]])), *result],
                    constants=(3, 6))
    attributes = some(alpha=[0.3]) if name == "LeakyRelu" else some(channels_last=[0, 1]) if "Pool" in name else {}
    if name == "Softmax":
        attributes = {"axis": between(-3, 2), "opset": pick([11, 13])}
        result = [np.array(1 / 256, np.float32), np.array(np.iinfo(dtype).min, dtype)]
    if name == "AveragePool":
        kernel = sizes(len(shape) - 2, 1, 2)
        attributes |= padding(kernel, ["VALID"]) | {"kernel_shape": kernel} | some(count_include_pad=[0, 1])
    return node(op, operand(*shape) + result, attributes)


def qlinear_conv() -> Draw:
    dtype, kernel, groups = byte_type(), sizes(between(1, 2), 1, 3), between(1, 3)
    channels, outputs, image = between(1, 4), groups * between(1, 4), sizes(len(kernel), 4, 7)
    attributes = padding(kernel, ["VALID"]) | {"group": groups, "channels_last": pick([1, 1, 0])}
    shape = [*image, groups * channels] if attributes["channels_last"] else [groups * channels, *image]
    inputs = [codes(dtype, between(1, 2), *shape), scales(), codes(dtype),
              codes(np.int8, outputs, channels, *kernel), scales(*pick([(), (outputs,)])), np.zeros((), np.int8),
              scales() * 3, codes(dtype), maybe(int32s(-999, 999, outputs))]
    return node("QLinearConv", inputs, attributes | some(strides=[sizes(len(kernel), 1, 2)]))


def nhwc_max_pool() -> Draw:
    kernel = sizes(between(1, 2), 1, 3)
    attributes = padding(kernel, ["VALID"]) | {"kernel_shape": kernel} | some(strides=[sizes(len(kernel), 1, 2)])
    x = codes(byte_type(), between(1, 2), *sizes(len(kernel), 4, 7), between(1, 5))
    return node("NhwcMaxPool", [x], attributes | some(ceil_mode=[0, 1]))


def quantize_linear(op: str) -> Draw:
    shape, dtype, axis = sizes(3), pick([np.uint16, np.int16, np.uint8]), between(0, 2)
    each = pick([(), (shape[axis],)])
    x = floats(*shape) * 9 if op == "QuantizeLinear" else int32s(0, 9999, *shape).astype(dtype)
    return node(op, [x, scales(*each), int32s(0, 9999, *each).astype(dtype)], {"axis": axis} if each else {})


NARROW_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]


def narrow_codes(dtype: Any, *shape: int) -> Array:
    return (int32s(0, 15, *shape) if dtype in NARROW_INTEGERS else floats(*shape) * 2).astype(dtype)


def gather_narrow() -> Draw:
    dtype, shape = pick([*NARROW_INTEGERS[:2] * 2, *FLOAT8, ml_dtypes.float4_e2m1fn]), sizes(between(2, 3), 1, 20)
    gather_axis, axis = (between(-len(shape), len(shape) - 1) for _ in range(2))
    block, each = 16 if dtype in NARROW_INTEGERS else pick([0, 16]), list(shape)
    each[axis] = -(-shape[axis] // block) if block else 1
    inputs = [narrow_codes(dtype, *shape), int32s(-1, shape[gather_axis] - 1, *sizes(between(0, 2), 1, 2)),
              scales(*each) * 50, maybe(narrow_codes(dtype, *each)) if dtype in NARROW_INTEGERS else None]
    attributes = {"block_size": block, "gather_axis": gather_axis, "quantize_axis": axis}
    return node("GatherBlockQuantized", inputs, attributes, constants=(0, 2, 3))


def narrow_linear(op: str) -> Draw:
    """What is quantised is dequantised again, since a .npz file cannot say that it holds a narrow type."""
    dtype, shape = pick([*NARROW_INTEGERS, np.int8, pick(FLOAT8)]), sizes(between(1, 3), 1, 6)
    axis, block = between(0, len(shape) - 1), between(2, 4)
    blocks = [-(-size // block) if a == axis else size for a, size in enumerate(shape)]
    each, attributes = pick([([], {}), ([shape[axis]], {"axis": axis}), (blocks, {"axis": axis, "block_size": block})])
    steps, zeros = scales(*each) * 30, np.zeros(each, dtype) if dtype in FLOAT8 else narrow_codes(dtype, *each)
    linear = partial(Draw, attributes=attributes, opset=25, constants=(2,))
    if op == "QuantizeLinear":
        return linear(op, [floats(*shape) * 2, steps, zeros], then=linear("DequantizeLinear", [None, steps, zeros]))
    return linear(op, [narrow_codes(dtype, *shape), steps, maybe(zeros)], constants=(0, 2))


def narrow_cast() -> Draw:
    attributes = {"to": helper.np_dtype_to_tensor_dtype(np.dtype(pick(FLOAT8)))} | some(saturate=[0, 1])
    x = floats(between(1, 40))
    return Draw("Cast", [x * np.exp(x * 8)], attributes, opset=25, then=Draw("Cast", [None], {"to": 1}))


def each_of(make: Callable[..., Draw], *arguments: Any) -> list[Callable[[], Draw]]:
    return [partial(make, argument) for argument in arguments]


FAMILIES: dict[str, list[Callable[[], Draw]]] = {
    "group_query_attention": [group_query_attention],
    "attention": [rotary_embedding, multi_head_attention, attention, qattention],
    "blocks": [matmul_nbits, matmul_bnb4, gather_block_quantized],
    "norms": [simplified_layer_norm, *each_of(embed_layer_norm, False, True),
              *each_of(skip_layer_norm, "SkipLayerNormalization", "SkipSimplifiedLayerNormalization")],
    "fused": [*each_of(gelu, "Gelu", "FastGelu", "BiasGelu", "QuickGelu"), fused_matmul, fused_gemm, fused_conv],
    "integer_products": [*each_of(quantized_matmul, "DynamicQuantizeMatMul", "MatMulIntegerToFloat"), qgemm,
                         dynamic_quantize_lstm],
    "qlinear": [*each_of(quantize_linear, "QuantizeLinear", "DequantizeLinear"),
                *each_of(qlinear, "Add", "Mul", "Concat", "Where", "LeakyRelu", "Sigmoid", "Softmax", "AveragePool",
                         "GlobalAveragePool")],
    "channels_last": [qlinear_conv, nhwc_max_pool],
    "narrow_types": [gather_narrow, narrow_cast, *each_of(narrow_linear, "QuantizeLinear", "DequantizeLinear")],
}


def write_kept() -> None:
    """A family of few ops gets several draws of each."""
    for name, family in FAMILIES.items():
        start(0)
        folder = Path(__file__).parents[1] / "cases" / "microsoft" / name
        if not write([make() for make in family for _ in range(-(-8 // len(family)))], folder):
            sys.exit(1)


if __name__ == "__main__":
    if sys.argv[1:] == ["--kept"]:
        write_kept()
    else:
        write_each(make for family in FAMILIES.values() for make in family)
