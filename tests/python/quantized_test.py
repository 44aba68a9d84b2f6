"""The forms in which exporters write quantised weights, against NumPy's arithmetic.

The weights are large enough to be packed and decoded by kernels, and the sizes leave every tile a ragged edge.
"""

import json
import os
import platform
import tempfile
import unittest
import unittest.mock
from pathlib import Path

import cleave
import numpy as np
from common import assert_close, assert_same, python
from onnx import TensorProto, helper, numpy_helper

rng = np.random.default_rng(17)
node = helper.make_node
BYTES = (np.uint8, np.int8)
# The processor itself, one with narrower vectors, and one with no instruction for sums of bytes.
PROCESSORS = ("", "x86-64-v2", "x86-64") if platform.machine() == "x86_64" else ("",)
# Each run has a device, a processor, and whether its code is for any size.
RUNS = [("cpu", each, False) for each in PROCESSORS] + [("cpu", "", True), ("opencl:0", "", True)]
# Integer products also run with each kind of dot instruction, which any machine can emulate.
DOTS = ("x86_64:znver4", "x86_64:alderlake", "aarch64:neoverse-n1")
DOT_RUNS = [*RUNS, *(("cpu", f"emulated:{each}", False) for each in DOTS), ("cpu", f"emulated:{DOTS[0]}", True)]
if "CLEAVE_TEST_DEVICE" in os.environ:
    RUNS = DOT_RUNS = [(os.environ["CLEAVE_TEST_DEVICE"], "", True)]


def codes(dtype, *shape, limit=256):
    """Most are at either end of their range, where a sum of two products would saturate 16 bits."""
    low, high = max(np.iinfo(dtype).min, -limit), min(np.iinfo(dtype).max, limit)
    return np.clip(rng.integers(3 * low - 2 * high, 3 * high - 2 * low, shape), low, high).astype(dtype)


def scales(*shape):
    return np.asarray(rng.uniform(0.005, 0.02, shape), np.float32)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


def wide(x):
    return np.asarray(x, np.int64)


def pack(fields, bits):
    """Joins neighbours along the last axis into bytes, the first in the lowest bits."""
    groups = wide(fields).reshape(*fields.shape[:-1], -1, 8 // bits) % (1 << bits)
    return (groups << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def int4(values):
    int4_type = 22
    even = np.append(values, [0] * (values.size % 2))
    return TensorProto(data_type=int4_type, dims=values.shape, raw_data=pack(even, 4).tobytes())


def convolved(x, w, stride=1, dilation=1, groups=1):
    """Pads by 1 on every side."""
    reach = [(taps - 1) * dilation + 1 for taps in w.shape[2:]]
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    return np.concatenate([np.einsum("nchwij,ocij->nohw", a, b)
                           for a, b in zip(np.split(windows, groups, 1), np.split(w, groups))], 1)


class Model:
    """Collects independent pieces, each with its inputs and the result that it must give."""

    def __init__(self):
        self.nodes, self.constants, self.inputs, self.wanted = [], [], {}, {}

    def constant(self, value):
        self.constants.append(value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value)))
        self.constants[-1].name = f"c{len(self.constants)}"
        return self.constants[-1].name

    def input(self, value):
        self.inputs[f"x{len(self.inputs)}"] = value
        return f"x{len(self.inputs) - 1}"

    def op(self, name, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(node(name, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def serialised(self):
        inputs = [helper.make_tensor_value_info(name, numpy_helper.from_array(x).data_type, [name, *x.shape[1:]])
                  for name, x in self.inputs.items()]
        graph = helper.make_graph(self.nodes, "quantised", inputs,
                                  [helper.make_empty_tensor_value_info(name) for name in self.wanted], self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def check(self, case, compare, runs=RUNS):
        model = self.serialised()
        for device, processor, is_general in runs:
            with unittest.mock.patch.dict(os.environ, CLEAVE_CPU=processor):
                session = cleave.Session(model, device=device)
                if is_general:
                    session.prepare()
                got = session.run(self.inputs)
            for name, wanted in self.wanted.items():
                with case.subTest(name, device=device, processor=processor, is_general=is_general):
                    compare(got[name], wanted)


def kernels_of(model, config=()):
    """Returns the listing of each kernel after fusion. Its first line has the types of its buffers."""
    with tempfile.TemporaryDirectory() as folder:
        file, inputs = Path(folder, "model.onnx"), Path(folder, "inputs.npz")
        file.write_bytes(model.serialised())
        np.savez(inputs, **model.inputs)
        Path(folder, "config.json").write_text(json.dumps(dict(config)))
        python("-m", "cleave", "run", file, "--inputs", inputs, "-c", Path(folder, "config.json"), "--emit", folder)
        return next(Path(folder).glob("*-fusion.ir")).read_text().split("\nkernel(")[1:]


class IntegerSums(unittest.TestCase):
    def test_matrix_products_are_exact_for_every_sign_and_range(self):
        m = Model()
        for a_type in BYTES:
            for b_type, limit, (rows, depth, columns) in ((np.uint8, 256, (7, 131, 43)), (np.int8, 256, (1, 66, 70)),
                                                          (np.int8, 64, (13, 128, 40)), (np.int8, 65, (3, 101, 41)),
                                                          (np.int8, 7, (6, 93, 48)), (np.uint8, 15, (5, 3, 1400))):
                a, b = codes(a_type, rows, depth), codes(b_type, depth, columns, limit=limit)
                a_zero, b_zero = codes(a_type, rows), codes(b_type, columns)
                m.wanted[m.op("MatMulInteger", m.input(a), b, a_zero[0], b_zero)] = (
                    (wide(a) - a_zero[0]) @ (wide(b) - b_zero)).astype(np.int32)
        a, b = codes(np.uint8, 2, 5, 9), codes(np.uint8, 9, 20)
        m.wanted[m.op("MatMulInteger", m.input(a), m.input(b), a[0, 0, 0], b[0, 0])] = (
            (wide(a) - a[0, 0, 0]) @ (wide(b) - b[0, 0])).astype(np.int32)
        m.check(self, assert_same, DOT_RUNS)

    def test_convolutions_pad_with_the_zero_point(self):
        m = Model()
        for x_type, w_type, channels, outputs, stride, dilation, groups in (
                (np.uint8, np.int8, 16, 35, 1, 1, 1), (np.uint8, np.uint8, 3, 160, 2, 1, 1),
                (np.int8, np.int8, 22, 24, 1, 2, 1), (np.int8, np.uint8, 24, 40, 1, 1, 2),
                (np.uint8, np.int8, 19, 19, 2, 1, 19), (np.uint8, np.int8, 1, 17, 1, 1, 1)):
            x, w = codes(x_type, 2, channels, 7, 6), codes(w_type, outputs, channels // groups, 3, 3)
            x_zero, w_zero = x_type(101), codes(w_type, outputs)
            y = m.op("ConvInteger", m.input(x), w, x_zero, w_zero, pads=[1] * 4, strides=[stride] * 2,
                     dilations=[dilation] * 2, group=groups)
            m.wanted[y] = convolved(wide(x) - x_zero, wide(w) - w_zero[:, None, None, None], stride, dilation,
                                    groups).astype(np.int32)
        m.check(self, assert_same, DOT_RUNS)

    def test_depthwise_convolutions_of_any_width_and_window(self):
        m = Model()
        for x_type, w_type, limit, channels, window, stride, dilation in (
                (np.uint8, np.int8, 256, 16, (3, 3), 1, 1), (np.uint8, np.int8, 64, 56, (3, 3), 2, 1),
                (np.uint8, np.int8, 65, 72, (1, 3), 1, 2), (np.int8, np.int8, 256, 120, (5, 5), 1, 1),
                (np.uint8, np.uint8, 256, 149, (2, 3), 1, 1), (np.int8, np.uint8, 256, 288, (2, 2), 2, 2)):
            x, w = codes(x_type, 2, channels, 6, 7), codes(w_type, channels, 1, *window, limit=limit)
            x_zero, w_zero = x_type(101), w_type(0 if w_type == np.int8 else 140)
            # The channels are last, as they are between other convolutions.
            given = m.op("Transpose", m.input(x.transpose(0, 2, 3, 1).copy()), perm=[0, 3, 1, 2])
            y = m.op("ConvInteger", given, w, x_zero, w_zero, pads=[1] * 4, strides=[stride] * 2,
                     dilations=[dilation] * 2, group=channels)
            wanted = convolved(wide(x) - x_zero, wide(w) - w_zero, stride, dilation, channels)
            m.wanted[m.op("Transpose", y, perm=[0, 2, 3, 1])] = wanted.transpose(0, 2, 3, 1).astype(np.int32)
        m.check(self, assert_same, DOT_RUNS)


class DynamicQuantisation(unittest.TestCase):
    def test_zeros_and_values_that_are_not_finite(self):
        # These are the results of ONNX's reference implementation.
        m = Model()
        for x, y, scale, zero in (([0, 0, 0], [0, 0, 0], 1, 0), ([1, np.nan, -2], [0, 0, 0], np.nan, 255),
                                  ([1, np.inf, -2], [0, 0, 0], np.inf, 0),
                                  ([1, -np.inf, 2], [255, 0, 255], np.inf, 255)):
            outputs = [f"{name}{len(m.nodes)}" for name in ("y", "scale", "zero")]
            m.nodes.append(node("DynamicQuantizeLinear", [m.input(np.float32(x))], outputs))
            m.wanted |= zip(outputs, (np.uint8(y), np.float32(scale), np.uint8(zero)))
        m.check(self, assert_same)


def assert_near(got, wanted):
    assert_close(got, wanted.astype(np.float32))


class Dequantised(unittest.TestCase):
    def test_products_of_two_dequantised_tensors(self):
        m = Model()
        for dtype in BYTES:
            x, x_scale, x_zero = codes(dtype, 2, 12, 5, 6), scales(), dtype(9)
            real_x, dequantised = (wide(x) - x_zero) * x_scale, m.op("DequantizeLinear", m.input(x), x_scale, x_zero)
            # Scales along the terms cannot be taken out of the sum.
            for axis in (0, 1):
                w = codes(np.int8, 40, 12, 3, 3)
                w_scale = scales(w.shape[axis])
                real_w = w * np.expand_dims(w_scale, [each for each in range(4) if each != axis])
                m.wanted[m.op("Conv", dequantised, m.op("DequantizeLinear", w, w_scale, axis=axis), pads=[1] * 4)] = (
                    convolved(real_x, real_w.astype(np.float64)))
            a, b, b_scale, b_zero = codes(dtype, 70, 3), codes(np.uint8, 70, 70), scales(70), codes(np.uint8, 70)
            for axis, turns in ((0, 1), (1, 1), (0, 0), (-1, 0)):
                real_b = (wide(b) - np.expand_dims(b_zero, axis - 1)) * np.expand_dims(b_scale, axis - 1)
                y = m.op("Gemm", m.op("DequantizeLinear", m.input(a.T.copy()), x_scale, x_zero),
                         m.op("DequantizeLinear", b, b_scale, b_zero, axis=axis), transB=turns)
                m.wanted[y] = (wide(a.T) - x_zero) * x_scale @ (real_b.T if turns else real_b)
        m.check(self, assert_near, DOT_RUNS)

    def test_requantised_products_round_to_the_nearest_code(self):
        m = Model()
        for dtype, each in ((np.uint8, (40,)), (np.int8, ())):
            x, given = codes(dtype, 2, 12, 5, 6), (scales(), dtype(9))
            w, w_scale = codes(np.int8, 40, 12, 3, 3), scales(*each)
            dequantised, real_x, bias = m.op("DequantizeLinear", m.input(x), *given), real_of(x, *given), floats(40) * 9
            convolution = m.op("Conv", dequantised, m.op("DequantizeLinear", w, w_scale, axis=0), bias, pads=[1] * 4)
            b = codes(np.int8, 6, 40)
            product = m.op("MatMul", dequantised, m.op("DequantizeLinear", b, w_scale))
            for y, real in ((product, real_x @ (wide(b) * w_scale)), (convolution, bias[:, None, None] + convolved(
                    real_x, wide(w) * w_scale.reshape(-1, 1, 1, 1)))):
                scale, ends = np.float32(real.std() / 60), np.iinfo(dtype)
                m.wanted[m.op("QuantizeLinear", y, scale, dtype(30))] = np.clip(real / scale + 30, ends.min, ends.max)
        m.check(self, lambda got, wanted: np.testing.assert_allclose(got, wanted, rtol=0, atol=0.5001), DOT_RUNS)

    def test_requantising_rounds_halves_to_even_where_the_file_s_arithmetic_is_exact(self):
        m = Model()
        x, w = codes(np.int8, 200, 4), rng.integers(-3, 4, (4, 40), np.int8)
        # The last column is all zeros, so that its long scale does not matter.
        w[:, -1], w_scales = 0, np.float32([1] * 39 + [0.1])
        for scale, result_scale in np.float32([[1, 14], [0.75, 4.5], [0.5, 5.5]]):
            y = m.op("MatMul", m.op("DequantizeLinear", m.input(x), scale), m.op("DequantizeLinear", w, w_scales))
            given, sums = (result_scale, np.uint8(128)), (wide(x) @ wide(w)).astype(np.float32)
            m.wanted[m.op("QuantizeLinear", y, *given)] = codes_of(sums * scale, *given)
        m.check(self, assert_same)

    def test_requantising_by_scales_whose_quotients_overflow(self):
        m = Model()
        x, w = np.array([0, 1, -1, 100], np.int8).reshape(1, 1, 2, 2), np.ones((1, 1, 1, 1), np.int8)
        for scale, bias, result_scale in np.float32([[1e10, 0, 1e-19], [1e9, 1e20, 1e-19], [1.1, 0.5, -2]]):
            y = m.op("Conv", m.op("DequantizeLinear", m.input(x), scale), m.op("DequantizeLinear", w, scale), [bias])
            given = result_scale, np.uint8(128)
            with np.errstate(over="ignore"):
                m.wanted[m.op("QuantizeLinear", y, *given)] = codes_of(x.astype(np.float32) * scale**2 + bias, *given)
        m.check(self, assert_same)

    def test_a_convolution_divides_no_result_and_a_pool_compares_its_codes(self):
        m = Model()
        given = scales(), np.uint8(9)
        x = m.op("DequantizeLinear", m.input(codes(np.uint8, 1, 8, 6, 6)), *given)
        weights = m.op("DequantizeLinear", codes(np.int8, 2048, 8, 1, 1), scales(2048), axis=0)
        bias = m.op("DequantizeLinear", rng.integers(-99, 99, 2048, np.int32), scales(2048), axis=0)
        y = m.op("DequantizeLinear", m.op("QuantizeLinear", m.op("Conv", x, weights, bias), *given), *given)
        m.wanted[m.op("QuantizeLinear", m.op("MaxPool", y, kernel_shape=[2, 2]), *given)] = None
        kernels = kernels_of(m)
        [product] = [kernel for kernel in kernels if "= tiled sum" in kernel]
        self.assertNotIn("= div(", product)
        self.assertRegex("".join(kernels), r": uint8 = max of")

    def test_a_concat_and_a_reshape_move_codes_unless_they_are_on_another_device(self):
        m = Model()
        parts = [m.op("DequantizeLinear", m.input(codes(np.uint8, 4, 40)), scales()) for _ in range(2)]
        m.wanted[m.op("QuantizeLinear", m.op("Reshape", m.op("Concat", *parts, axis=1), [-1, 16]), scales())] = None

        def stores_floats(config):
            return any("float32" in kernel.splitlines()[0] for kernel in kernels_of(m, config))

        self.assertFalse(stores_floats({}))
        self.assertTrue(stores_floats({"ops": {"Concat": RUNS[-1][0]}}))

    def test_a_product_of_two_activations(self):
        m = Model()
        a, b, given = codes(np.uint8, 3, 20, 32), codes(np.uint8, 3, 32, 21), (scales(), np.uint8(131))
        y = m.op("MatMul", *(m.op("DequantizeLinear", m.input(x), *given) for x in (a, b)))
        m.wanted[y] = real_of(a, *given).astype(float) @ real_of(b, *given)
        m.check(self, assert_near)

    def test_a_table_that_is_looked_up_and_multiplied_with(self):
        m = Model()
        table, scale, ids = codes(np.uint8, 131, 48), scales(), rng.integers(0, 131, 5)
        real, dequantised = (wide(table) - 120) * scale, m.op("DequantizeLinear", table, scale, np.uint8(120))
        m.wanted[m.op("Gather", dequantised, m.input(ids))] = real[ids]
        for x in (floats(1, 48), floats(50, 48)):
            m.wanted[m.op("MatMul", m.input(x), m.op("Transpose", dequantised))] = x @ real.T
        x = floats(48, 19)
        m.wanted[m.op("MatMul", dequantised, m.input(x))] = real @ x
        m.check(self, assert_near)

    def test_float16_weights(self):
        m = Model()
        w = floats(70, 50).astype(np.float16)
        for x in (floats(1, 70), floats(33, 70)):
            m.wanted[m.op("MatMul", m.input(x), m.op("Cast", w, to=TensorProto.FLOAT))] = x @ w.astype(np.float64)
        m.check(self, assert_near)

    def test_int4_in_blocks_along_either_axis(self):
        m = Model()
        for depth, columns in ((128, 70), (136, 66), (129, 65)):
            w, blocks = rng.integers(-8, 8, (depth, columns)), -(-depth // 32)
            zeros, steps, x = rng.integers(-8, 8, (blocks, columns)), scales(blocks, columns), floats(5, depth)
            real = (w - zeros.repeat(32, 0)[:depth]) * steps.repeat(32, 0)[:depth].astype(np.float64)
            wanted = x @ real
            plain = m.op("DequantizeLinear", int4(w), steps, int4(zeros), axis=0, block_size=32)
            turned = m.op("DequantizeLinear", int4(w.T), steps.T.copy(), int4(zeros.T), axis=1, block_size=32)
            m.wanted[m.op("MatMul", m.input(x), plain)] = wanted
            m.wanted[m.op("Gemm", m.input(x), turned, transB=1)] = wanted
            ids = rng.integers(-columns, columns, (2, 3))
            for table, values in ((plain, real), (turned, real.T)):
                m.wanted[m.op("Gather", table, m.input(ids))] = values[ids]
        m.check(self, assert_near)


def real_of(x, scale, zero):
    return (wide(x) - zero).astype(np.float32) * scale


def codes_of(x, scale, zero):
    """NumPy's float32 arithmetic rounds as QuantizeLinear does."""
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(x.astype(np.float32) / scale) + zero, limits.min, limits.max).astype(zero.dtype)


def every_code(dtype, *shape):
    return rng.permutation(np.prod(shape)).reshape(shape).astype(dtype)


class FunctionsOfCodes(unittest.TestCase):
    def silu(self, m, x, values):
        """Adds x * sigmoid(x) as the quantiser writes it, and returns its codes with their expected values."""
        dtype = values.dtype.type
        given, gate, result = ((np.float32(0.043), dtype(100)), (np.float32(1 / 255), dtype(np.iinfo(dtype).min)),
                               (scales(), codes(dtype, limit=30)))
        real, wanted = m.op("DequantizeLinear", x, *given), real_of(values, *given)
        gated = m.op("DequantizeLinear", m.op("QuantizeLinear", m.op("Sigmoid", real), *gate), *gate)
        wanted_gate = real_of(codes_of(1 / (1 + np.exp(-wanted.astype(float))), *gate), *gate)
        return m.op("QuantizeLinear", m.op("Mul", real, gated), *result), codes_of(wanted * wanted_gate, *result)

    def test_an_activation_of_every_code_in_vectors_of_any_length(self):
        m = Model()
        for dtype in BYTES:
            for shape in ((1, 3), (1, 7), (3, 100), (2, 531)):
                x = every_code(dtype, *shape)
                y, m.wanted[y] = self.silu(m, m.input(x), x)
        m.check(self, assert_same, DOT_RUNS)

    def test_alike_layers_keep_their_own_scales_zero_points_and_tables(self):
        m = Model()
        for columns in (16, 16, 16, 43, 43, 5):
            a, b = codes(np.uint8, 23, 32), codes(np.int8, 32, columns)
            a_zero, y_zero, y_scale = rng.integers(90, 160, dtype=np.uint8), codes(np.uint8), scales() * 1e5
            product = m.op("QLinearMatMul", m.input(a), np.float32(1), a_zero, b, np.float32(1), np.int8(0), y_scale,
                           y_zero)
            sums = ((wide(a) - a_zero) @ wide(b)).astype(np.float32)
            y, m.wanted[y] = self.silu(m, product, codes_of(sums * (1 / y_scale), np.float32(1), y_zero))
        m.check(self, assert_same, DOT_RUNS)

    def test_the_parts_of_a_concat_are_requantised_unless_their_scale_is_the_result_s(self):
        m = Model()
        for dtype in BYTES:
            parameters = [(scales(), codes(dtype)) for _ in range(3)]
            parts = [every_code(dtype, 9, width) for width in (32, 5, 40)]
            real = np.concatenate([real_of(x, *each) for x, each in zip(parts, parameters)], 1)
            joined = m.op("Concat", *(m.op("DequantizeLinear", m.constant(x) if x is parts[1] else m.input(x), *each)
                                      for x, each in zip(parts, parameters)), axis=1)
            m.wanted[m.op("QuantizeLinear", joined, *parameters[0])] = codes_of(real, *parameters[0])
            turned = m.op("Reshape", joined, [-1, 11])
            m.wanted[m.op("QuantizeLinear", turned, *parameters[2])] = codes_of(real, *parameters[2]).reshape(-1, 11)
            by_column = scales(77), codes(dtype, 77)
            m.wanted[m.op("QuantizeLinear", joined, *by_column)] = codes_of(real, *by_column)
        m.check(self, assert_same, DOT_RUNS)

    def test_max_pool_with_a_scale_of_either_sign(self):
        m = Model()
        for dtype, scale in ((np.uint8, scales()), (np.int8, scales()), (np.uint8, -scales())):
            x, zero = every_code(dtype, 2, 19, 7, 6), dtype(100)
            padded = np.pad(real_of(x, scale, zero), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
            y = m.op("MaxPool", m.op("DequantizeLinear", m.input(x), scale, zero), kernel_shape=[3, 3], pads=[1] * 4)
            m.wanted[y] = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).max((4, 5))
        m.check(self, assert_same)


class Float16(unittest.TestCase):
    def test_a_written_out_normalisation_survives_squares_that_overflow(self):
        m = Model()
        x = (floats(4, 96) * [[1], [1], [100], [3000]]).astype(np.float16)
        x[1, 7] = 900
        given, normalised = m.input(x), x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + 1e-5)
        for squares in (m.op("Pow", given, np.float16(2)), m.op("Mul", given, given)):
            deviation = m.op("Sqrt", m.op("Add", m.op("ReduceMean", squares, [-1]), np.float16(1e-5)))
            m.wanted[m.op("Div", given, deviation)] = normalised
            with np.errstate(over="ignore"):
                m.wanted[squares] = x * x
        total = m.op("ReduceSum", squares, [-1])
        unit = x / np.linalg.norm(x.astype(float), axis=-1, keepdims=True)
        for square in (total, m.op("Max", total, np.float16(1e-5)), m.op("ReduceSumSquare", given, [-1])):
            m.wanted[m.op("Div", given, m.op("Sqrt", square))] = unit
        m.wanted[m.op("Div", given, m.op("Sqrt", m.op("Div", total, np.float16(96))))] = normalised
        m.wanted[m.op("Div", given, m.op("Pow", m.op("Add", total, np.float16(1e-5)), np.float16(0.5)))] = unit
        m.wanted[m.op("Mul", given, m.op("Pow", m.op("ReduceMean", squares, [-1]), np.float16(-0.5)))] = normalised
        m.check(self, lambda got, wanted: np.testing.assert_allclose(got, wanted, rtol=2e-3, atol=1e-6))


class MatMulBnb4(unittest.TestCase):
    def test_each_level_of_fp4(self):
        # These are bitsandbytes' levels.
        levels = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
        m = Model()
        for rows, columns in ((1, 70), (40, 43), (2, 12)):
            w, steps, x = rng.integers(0, 16, (columns, 768)), scales(columns, 12), floats(rows, 768)
            stored = (16 * w[:, ::2] + w[:, 1::2]).astype(np.uint8)
            y = m.op("MatMulBnb4", m.input(x), stored.ravel(), steps.ravel(), domain="com.microsoft", K=768, N=columns,
                     block_size=64, quant_type=0)
            m.wanted[y] = x @ (np.append(levels, -levels)[w] * steps.repeat(64, 1)).T
        m.check(self, assert_near, DOT_RUNS)


class MatMulNBits(unittest.TestCase):
    def add(self, m, level, bits, block, rows, depth, columns, has_zeros):
        blocks = -(-depth // block)
        w = codes(np.uint8, columns, blocks, block, limit=(1 << bits) - 1)
        steps, zeros = scales(columns, blocks), rng.integers(0, 1 << bits, (columns, -(-blocks // 4) * 4))
        real = (wide(w) - (zeros[:, :blocks, None] if has_zeros else 1 << (bits - 1))) * steps[..., None].astype(float)
        # Each block's largest magnitude is 127 steps, and the others lie 0.3 of a step from a whole number.
        whole = np.clip(wide(codes(np.int8, rows, blocks, block)), -126, 126)
        x, step = whole + 0.3, 2.0 ** -rng.integers(6, 9, (rows, blocks, 1))
        x[..., 0] = whole[..., 0] = 127
        a, read = ((each * step).reshape(rows, -1)[:, :depth] for each in (x, whole if level == 4 else x))
        given = [pack(zeros, bits)[:, :-(-blocks * bits // 8)].copy()] if has_zeros else []
        y = m.op("MatMulNBits", m.input(a.astype(np.float32)), pack(w, bits), steps, *given, domain="com.microsoft",
                 K=depth, N=columns, bits=bits, block_size=block, accuracy_level=level)
        m.wanted[y] = read @ real.reshape(columns, -1)[:, :depth].T

    def test_level_4_covers_the_range_of_float32(self):
        m = Model()
        w = np.full((20, 16, 16), 0x99, np.uint8)  # Every weight is one step above the middle.
        for size in (0, 1e-35, 3e38):
            x = np.zeros((1, 512), np.float32)
            x[0, 5] = size
            m.wanted[m.op("MatMulNBits", m.input(x), w, np.full((20, 16), 0.5, np.float32), domain="com.microsoft",
                          K=512, N=20, bits=4, block_size=32, accuracy_level=4)] = np.full((1, 20), size / 2)
        m.check(self, lambda got, wanted: np.testing.assert_allclose(got, wanted, rtol=1e-6))

    def test_only_level_4_rounds_its_input(self):
        for level in (0, 4):
            m = Model()
            for bits, block, rows, depth, columns, has_zeros in (
                    (4, 32, 1, 192, 50, False), (4, 32, 29, 200, 43, True), (4, 128, 5, 256, 33, False),
                    (4, 256, 2, 200, 70, True), (2, 16, 6, 400, 45, True), (2, 64, 3, 256, 67, False),
                    (8, 32, 7, 96, 49, True), (4, 16, 3, 2000, 5, False)):
                self.add(m, level, bits, block, rows, depth, columns, has_zeros)
            m.check(self, assert_near, DOT_RUNS if level == 4 else RUNS)
