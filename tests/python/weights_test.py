"""Each weight is held once, in its stored width.

A session's cap on memory counts the weights of all its variants and the values of a call. Each model here runs under
a cap that has no room for a second form of its weights, and must give what NumPy does.
"""

import itertools
import os
import unittest

import cleave
import numpy as np
from onnx import TensorProto
from quantized_test import Model, assert_near, codes, convolved, floats, int4, pack, rng, scales, wide

DEVICES = [os.environ["CLEAVE_TEST_DEVICE"]] if "CLEAVE_TEST_DEVICE" in os.environ else ["cpu", "opencl:0"]
FLOAT, MICROSOFT = TensorProto.FLOAT, {"domain": "com.microsoft"}
DEPTH, COLUMNS = 512, 1030


def halves(*shape):
    return floats(*shape).astype(np.float16)


def longs(*values):
    return np.array(values, np.int64)


def repeated(parameter, block, axis, size):
    return np.take(parameter, np.arange(size) // block, axis)


class HeldOnce(unittest.TestCase):
    def check(self, m, calls=(None,), tolerance=1e-5):
        """Each call is a list of outputs, or None for all. It is made with one row of each input, and then with all."""
        stored = sum(len(each.raw_data) for each in m.constants)
        values = sum(x.size * 4 for x in (*m.inputs.values(), *m.wanted.values()))
        self.assertLess(4 * values, stored, "the values would hide a second form")
        for device in DEVICES:
            session = cleave.Session(m.serialised(), device=device, memory={device: int(stored * 1.45) + 2 * values})
            for outputs, rows in itertools.product((each or list(m.wanted) for each in calls), (1, None)):
                got = session.run({name: x[:rows] for name, x in m.inputs.items()}, outputs=outputs)
                for name in outputs:
                    with self.subTest(name, device=device, rows=rows):
                        wanted = m.wanted[name][:rows]
                        np.testing.assert_allclose(got[name], wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
                del got

    def multiply(self, m, weights, real, rows=3):
        x = floats(rows, real.shape[0])
        m.wanted[m.op("MatMul", m.input(x), weights)] = x @ real.astype(np.float64)

    def look_up(self, m, table, real):
        ids = longs(-1, 0, 33, len(real) - 2)
        m.wanted[m.op("Gather", table, m.input(ids))] = real[ids]


class Decodings(HeldOnce):
    def in_blocks(self, m, shape, axis, dtype=np.float32):
        """Returns a DequantizeLinear of int4 in blocks of 32, and its values."""
        blocks = [-(-size // 32) if each == axis else size for each, size in enumerate(shape)]
        w, steps, zeros = rng.integers(-8, 8, shape), scales(*blocks).astype(dtype), rng.integers(-8, 8, blocks)
        real = (w - repeated(zeros, 32, axis, shape[axis])) * repeated(steps, 32, axis, shape[axis]).astype(float)
        return m.op("DequantizeLinear", int4(w), steps, int4(zeros), axis=axis, block_size=32), real.astype(dtype)

    def test_blocks_with_float16_scales(self):
        for axis in (0, 1):
            m = Model()
            weights, real = self.in_blocks(m, (DEPTH, 1024), axis, np.float16)
            x = halves(3, DEPTH)
            m.wanted[m.op("MatMul", m.input(x), weights)] = x.astype(float) @ real.astype(float)
            self.look_up(m, weights, real)
            self.check(m, tolerance=1e-3)

    def test_blocks_that_are_short_or_start_inside_a_byte(self):
        for shape, axis in (((520, 1030), 0), ((520, 1030), 1), ((512, 1031), 0)):
            m = Model()
            weights, real = self.in_blocks(m, shape, axis)
            self.multiply(m, weights, real)
            self.look_up(m, weights, real)
            self.check(m)

    def test_blocks_that_are_sliced_by_the_length_of_an_input(self):
        m = Model()
        table, real = self.in_blocks(m, (2048, 256), 1)
        x = m.input(floats(5, 256))
        rows = m.op("Slice", table, longs(0), m.op("Shape", x, end=1))
        m.wanted[m.op("Add", x, rows)] = m.inputs[x] + real[:5]
        self.check(m)

    def test_blocks_that_a_convolution_reads(self):
        m = Model()
        weights, real = self.in_blocks(m, (256, 512, 2, 2), 1)
        x = floats(2, 512, 2, 2)
        m.wanted[m.op("Conv", m.input(x), weights, pads=[1] * 4)] = convolved(x, real.astype(float))
        self.check(m)

    def test_an_index_beyond_the_last_block_fails(self):
        m = Model()
        table, _ = self.in_blocks(m, (520, 64), 0)
        m.wanted[m.op("Gather", table, m.input(longs(0, 1)))] = None
        session = cleave.Session(m.serialised())
        for index in (520, -521):
            with self.assertRaisesRegex(cleave.Error, "out of range for an axis of size 520"):
                session.run({"x0": longs(0, index)})

    def test_only_the_rows_that_are_looked_up_in_an_input_are_decoded(self):
        for axis, dtype in itertools.product((0, 1), (np.float32, np.float16)):
            m, shape = Model(), (4096, 250)
            blocks = [-(-size // 32) if each == axis else size for each, size in enumerate(shape)]
            w, steps, zeros = codes(np.int8, *shape), scales(*blocks).astype(dtype), codes(np.int8, *blocks)
            real = (wide(w) - repeated(zeros, 32, axis, shape[axis])) * repeated(steps, 32, axis, shape[axis])
            self.look_up(m, m.op("DequantizeLinear", m.input(w), steps, zeros, axis=axis, block_size=32), real)
            session = cleave.Session(m.serialised(), memory={"cpu": 2 * w.size})
            for name, got in session.run(m.inputs).items():
                np.testing.assert_array_equal(got, m.wanted[name].astype(dtype))
            for index in (4096, -4097):
                with self.assertRaisesRegex(cleave.Error, "out of range"):
                    session.run({"x0": w, "x1": longs(index)})

    def test_int4_that_is_not_in_blocks(self):
        for shape in ((DEPTH, COLUMNS), (DEPTH + 1, COLUMNS + 1)):
            m = Model()
            w, steps = rng.integers(-8, 8, shape), scales(shape[1])
            weights = m.op("DequantizeLinear", int4(w), steps, axis=1)
            self.multiply(m, weights, w * steps)
            self.look_up(m, weights, w * steps)
            self.check(m)

    def test_int4_whose_convolution_would_need_too_many_pieces(self):
        m = Model()
        w, steps, x = rng.integers(-8, 8, (40, 32, 3, 3)), scales(40), floats(2, 32, 5, 4)
        y = m.op("Conv", m.input(x), m.op("DequantizeLinear", int4(w), steps, axis=0), pads=[1] * 4)
        m.wanted[y] = convolved(x, w * steps[:, None, None, None].astype(float))
        m.check(self, assert_near)

    def test_float8(self):
        # These are the types' numbers in ONNX, the bits of their mantissas, and their biases.
        for data_type, mantissa, bias in ((17, 3, 7), (20, 2, 16)):
            m = Model()
            w, signs = rng.integers(1, 120, (DEPTH, COLUMNS)), rng.integers(0, 2, (DEPTH, COLUMNS))
            exponent, fraction = w >> mantissa, w % (1 << mantissa) / (1 << mantissa)
            real = np.where(exponent == 0, 2 * fraction, 1 + fraction) * 2.0 ** (exponent - bias) * (1 - 2 * signs)
            stored = TensorProto(data_type=data_type, dims=w.shape, raw_data=(w + 128 * signs).astype("u1").tobytes())
            self.multiply(m, m.op("DequantizeLinear", stored, np.float32(0.5)), real / 2)
            self.check(m)

    def test_bitsandbytes(self):
        levels = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
        for depth in (512, 544):
            m = Model()
            w, steps, x = rng.integers(0, 16, COLUMNS * depth), scales(COLUMNS * depth // 64), floats(3, depth)
            real = (np.append(levels, -levels)[w] * steps.repeat(64)).reshape(COLUMNS, depth)
            m.wanted[m.op("MatMulBnb4", m.input(x), pack(w.reshape(-1, 2)[:, ::-1], 4).ravel(), steps, K=depth,
                          N=COLUMNS, block_size=64, quant_type=0, **MICROSOFT)] = x @ real.T
            self.check(m)

    def test_float16_that_is_rearranged_or_divided(self):
        w, v = halves(256, 300), halves(256, 200)
        forms = (lambda m, a: (m.op("Reshape", a, longs(200, 384)), w.reshape(200, 384)),
                 lambda m, a: (m.op("Reshape", m.op("Transpose", a), longs(150, 512)), w.T.reshape(150, 512)),
                 lambda m, a: (m.op("Pad", a, longs(1, 0, 0, 5), np.float32(2)), np.pad(w, [(1, 0), (0, 5)],
                                                                                         constant_values=2)),
                 lambda m, a: (m.op("Concat", a, m.op("Cast", v, to=FLOAT), axis=1), np.hstack([w, v])),
                 lambda m, a: (m.op("Concat", m.op("Slice", a, longs(200), longs(256)),
                                    m.op("Slice", a, longs(0), longs(200)), axis=0), np.roll(w, 56, 0)),
                 lambda m, a: (m.op("Div", a, np.float32(3)), w.astype(float) / 3))
        for form in forms:
            m = Model()
            weights, real = form(m, m.op("Cast", w, to=FLOAT))
            self.multiply(m, weights, real)
            self.look_up(m, weights, real)
            self.check(m)

    def test_a_float16_convolution_in_groups(self):
        m = Model()
        w, x = halves(256, 64, 3, 3), floats(2, 256, 2, 2)
        m.wanted[m.op("Conv", m.input(x), m.op("Cast", w, to=FLOAT), pads=[1] * 4, group=4)] = (
            convolved(x, w.astype(float), groups=4))
        self.check(m)

    def test_a_float16_lstm(self):
        m = Model()
        w, r, x = halves(1, 512, 96) / 8, halves(1, 512, 128) / 8, halves(4, 1, 96)
        h, c, steps = np.zeros((1, 128)), 0, []
        for step in x:
            gates = np.split(step @ w[0].T.astype(float) + h @ r[0].T, 4, 1)
            i, o, f = (1 / (1 + np.exp(-each)) for each in gates[:3])
            c = f * c + i * np.tanh(gates[3])
            steps.append([h := o * np.tanh(c)])
        m.wanted[m.op("LSTM", m.input(x), w, r, hidden_size=128)] = np.array(steps)
        self.check(m, tolerance=1e-3)


class RandomDecodings(unittest.TestCase):
    """All the numbers are small multiples of 1/16, so the sums are exact in any order."""

    def stored(self, r, m, shape):
        w, axis, block = r.integers(-8, 8, shape), int(r.integers(2)), int(r.choice([0, 0, 3, 16, 50]))
        if r.random() < 0.25:
            return m.op("Cast", w.astype(np.float16), to=FLOAT), w
        blocks = [-(-size // block) if each == axis else size for each, size in enumerate(shape) if block]
        steps = np.float32(2.0 ** r.integers(-1, 2, blocks or shape[axis]))
        name = m.op("DequantizeLinear", int4(w) if r.random() < 0.7 else np.int8(w), steps, axis=axis, block_size=block)
        return name, w * (repeated(steps, block, axis, shape[axis]) if block else np.expand_dims(steps, 1 - axis))

    def changed(self, r, m, name, real):
        axis, kind = int(r.integers(2)), r.integers(6)
        if kind == 0:
            return m.op("Transpose", name), real.T
        if kind == 1:
            rows = r.choice([each for each in range(8, real.size // 8) if real.size % each == 0] or [len(real)])
            return m.op("Reshape", name, longs(rows, -1)), real.reshape(rows, -1)
        if kind == 2:
            step = r.choice([1, 2, 3, -1, -2])
            start, end = (r.integers(3), real.shape[axis] - 1)[::np.sign(step)]
            return (m.op("Slice", name, longs(start), longs(end), longs(axis), longs(step)),
                    np.take(real, np.arange(start, end, step), axis))
        if kind == 3:
            pads = r.integers(0, 4, (2, 2))
            return m.op("Pad", name, pads.ravel(), np.float32(1)), np.pad(real, pads.T, constant_values=1)
        if kind == 4:
            other, more = self.stored(r, m, [129 if each == axis else size for each, size in enumerate(real.shape)])
            return m.op("Concat", other, name, axis=axis), np.concatenate([more, real], axis)
        divisors = np.float32(2.0 ** r.integers(-1, 2, real.shape[1]))
        return m.op("Div", name, divisors), real / divisors

    def test_any_chain_gives_its_values_to_any_reader(self):
        for seed in range(int(os.environ.get("CLEAVE_TEST_SEEDS", "20"))):
            r, m = np.random.default_rng(seed), Model()
            name, real = self.stored(r, m, r.choice([96, 97, 100, 128, 130], 2).tolist())
            for _ in range(r.integers(1, 4)):
                name, real = self.changed(r, m, name, real)
            x, y = (np.float32(r.integers(-3, 4, (r.choice([1, 5, 40]), size))) for size in real.shape)
            ids = r.integers(-len(real), len(real), 6)
            m.wanted = {m.op("MatMul", m.input(x), name): x @ real, m.op("Gather", name, m.input(ids)): real[ids],
                        m.op("Gemm", m.input(y), name, transB=1): y @ real.T}
            session = cleave.Session(m.serialised())
            for output in r.permutation(list(m.wanted)).tolist():
                with self.subTest(output, seed=seed):
                    np.testing.assert_array_equal(session.run(m.inputs, outputs=[output])[output], m.wanted[output])


class Forms(HeldOnce):
    def in_either_order(self, m, **options):
        first, second = ([name] for name in m.wanted)
        for calls in ((None,), (first, second), (second, first)):
            self.check(m, calls, **options)

    def test_a_weight_that_meets_one_column_and_then_many(self):
        m = Model()
        w, x = floats(COLUMNS, DEPTH), floats(30, DEPTH)
        m.wanted[m.op("Transpose", m.op("MatMul", w, m.op("Transpose", m.input(x))))] = x @ w.T.astype(float)
        self.check(m)

    def test_a_weight_that_only_a_device_reads_does_not_count_on_the_cpu(self):
        m = Model()
        w = floats(DEPTH, COLUMNS)
        self.multiply(m, w, w, rows=64)
        session = cleave.Session(m.serialised(), device=DEVICES[-1], memory={"cpu": w.nbytes // 2})
        for name, got in session.run(m.inputs).items():
            assert_near(got, m.wanted[name])

    def test_products_along_both_axes(self):
        m = Model()
        w = floats(DEPTH, COLUMNS)
        name = m.constant(w)
        self.multiply(m, name, w, rows=40)
        self.multiply(m, m.op("Transpose", name), w.T, rows=40)
        self.in_either_order(m)

    def test_a_few_rows_meet_a_few_columns_that_are_not_packed(self):
        for columns, depth in itertools.product((3, 5, 7), (700, 703)):
            m = Model()
            w = halves(columns, depth)
            table = m.op("Cast", w, to=FLOAT)
            self.multiply(m, m.op("Transpose", table), w.T, rows=2)
            self.multiply(m, table, w, rows=2)
            m.check(self, assert_near, [("cpu", "", True)])

    def test_a_table_that_is_looked_up_and_multiplied_with(self):
        m = Model()
        w = halves(COLUMNS, DEPTH)
        table = m.op("Cast", w, to=FLOAT)
        self.look_up(m, table, w)
        self.multiply(m, m.op("Transpose", table), w.T, rows=30)
        self.in_either_order(m)

    def test_a_table_of_bytes_that_an_integer_product_reads(self):
        for dtype, depth in ((np.uint8, 512), (np.int8, 510)):
            m = Model()
            w, x = codes(dtype, COLUMNS, depth), codes(np.uint8, 7, depth)
            table = m.constant(w)
            self.look_up(m, table, w)
            m.wanted[m.op("MatMulInteger", m.input(x), m.op("Transpose", table))] = wide(x) @ wide(w).T
            self.in_either_order(m, tolerance=0)

    def test_a_table_in_blocks_that_is_tied_to_a_product(self):
        for level, dtype in ((0, np.float32), (4, np.float32), (4, np.float16)):
            m = Model()
            w, steps = rng.integers(0, 16, (2 * COLUMNS, DEPTH)), scales(2 * COLUMNS, DEPTH // 32).astype(dtype)
            real, ids = (w - 8) * steps.repeat(32, 1).astype(float), longs(5, 2059, 2050, 0)
            table, steps = m.constant(pack(w, 4).reshape(len(w), -1, 16)), m.constant(steps)
            m.wanted[m.op("GatherBlockQuantized", m.op("Reshape", table, longs(len(w), -1)), m.input(ids), steps,
                          block_size=32, **MICROSOFT)] = real[ids]
            # Level 4 does not change whole numbers if each block has a 127.
            x = rng.integers(-127, 127, (9, DEPTH)).astype(dtype)
            x[:, ::32] = 127
            m.wanted[m.op("MatMulNBits", m.input(x), table, steps, K=DEPTH, N=len(w), bits=4, block_size=32,
                          accuracy_level=level, **MICROSOFT)] = x @ real.T
            self.in_either_order(m, tolerance=1e-3 if dtype == np.float16 else 1e-5)
