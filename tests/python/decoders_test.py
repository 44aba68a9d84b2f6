# mypy: allow-untyped-defs, no-check-untyped-defs
import json
import pickle
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import cleave
import numpy as np
import tiny_decoders as tiny
from common import assert_same

PROGRAM = Path(cleave.__file__).parents[2] / "bin/cleave"
PROMPTS = np.array([[3, 1, 4], [1, 5, 9], [2, 6, 5]])
SOURCES = [[7, 2, 11, 4], [20, 13], [1, 8, 8]]
ENCODER_INPUTS = {"input_ids": np.array([row + [0] * (4 - len(row)) for row in SOURCES]),
                  "attention_mask": np.array([[1] * len(row) + [0] * (4 - len(row)) for row in SOURCES])}
NEVER = tiny.VOCABULARY  # No row ends with this token.


def generate(session, prompts=PROMPTS, count=8, **inputs):
    return session.run({"prompt": prompts, "max_new_tokens": count, **inputs})["tokens"]


def cli(*words, status=0):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=600)
    assert done.returncode == status, f"status {done.returncode}: {done.stderr}"
    return done.stdout + done.stderr


class FolderCase(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = self.scratch / "model"
        self.folder.mkdir()
        self.configure(eos_token_id=NEVER)
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", RuntimeWarning)

    def configure(self, file="config.json", **settings):
        tiny.write_json(self.folder / file, **settings)


class Families(FolderCase):
    def test_a_decoder_only_model_serves_any_batch_and_length(self):
        tiny.write_decoder_only(self.folder)
        session = cleave.Session(self.folder)
        assert_same(generate(session), tiny.greedy(PROMPTS, 8))
        assert_same(generate(session, [[9]], 12), tiny.greedy([[9]], 12))
        self.assertEqual(generate(session, count=0).shape, (3, 0))
        self.assertEqual([(value.name, value.is_optional) for value in session.inputs],
                         [("prompt", False), ("max_new_tokens", False), ("temperature", True), ("top_k", True),
                          ("top_p", True), ("seed", True)])

    def test_a_merged_decoder_keeps_the_encoders_keys_of_its_first_step(self):
        tiny.write_merged(self.folder / "onnx")
        assert_same(generate(cleave.Session(self.folder), **ENCODER_INPUTS), tiny.greedy(PROMPTS, 8, SOURCES))

    def test_a_decoder_with_past_takes_the_later_steps(self):
        tiny.write_two_decoders(self.folder)
        assert_same(generate(cleave.Session(self.folder), **ENCODER_INPUTS), tiny.greedy(PROMPTS, 8, SOURCES))

    def test_a_genai_folder_works_from_the_hugging_face_cache(self):
        end = int(tiny.greedy(PROMPTS, 8)[0, 2])
        tiny.write_genai(self.folder, eos_token_id=[NEVER, end], pad_token_id=1)
        repository = self.scratch / "models--tiny"
        snapshot = repository / "snapshots/abc"
        snapshot.mkdir(parents=True)
        (repository / "blobs").mkdir()
        for number, file in enumerate(list(self.folder.iterdir())):
            file.rename(repository / f"blobs/{number}")
            (snapshot / file.name).symlink_to(f"../../blobs/{number}")
        wanted = tiny.greedy(PROMPTS, 8, ends=[end], padding=1)
        assert_same(generate(cleave.Session(snapshot)), wanted)
        cli("convert", snapshot, "-o", snapshot / "pipeline.json")
        self.assertEqual(json.loads((snapshot / "pipeline.json").read_text())["models"], {"decoder": "tiny.onnx"})
        assert_same(generate(cleave.Session(snapshot / "pipeline.json", reference=True)), wanted)


class Settings(FolderCase):
    def setUp(self):
        super().setUp()
        tiny.write_decoder_only(self.folder)

    def test_each_row_ends_by_itself_and_the_loop_with_the_last(self):
        free = tiny.greedy(PROMPTS, 8)
        ends = [int(free[0, 1]), int(free[1, 3]), int(free[2, 4])]
        self.configure("generation_config.json", eos_token_id=ends, pad_token_id=-7)
        wanted = tiny.greedy(PROMPTS, 8, ends=ends, padding=-7)
        self.assertTrue(wanted.shape[1] < 8 and -7 in wanted)
        assert_same(generate(cleave.Session(self.folder)), wanted)

    def test_suppressed_tokens_are_not_chosen(self):
        always = [int(token) for token in tiny.greedy(PROMPTS, 8)[0, 1:3]]
        first = [int(token) for token in tiny.greedy(PROMPTS, 1, suppressed=always)[:, 0]]
        self.configure(eos_token_id=NEVER, vocab_size=tiny.VOCABULARY, suppress_tokens=[always[0], 5000],
                       bad_words_ids=[always[1:]], begin_suppress_tokens=first)
        assert_same(generate(cleave.Session(self.folder)),
                    tiny.greedy(PROMPTS, 8, suppressed=always, suppressed_at_first=first))

    def test_the_context_may_be_filled_but_not_passed(self):
        self.configure(eos_token_id=NEVER, n_positions=tiny.CONTEXT)
        session = cleave.Session(self.folder)
        room = tiny.CONTEXT - PROMPTS.shape[1] + 1
        assert_same(generate(session, count=room), tiny.greedy(PROMPTS, room))
        for prompts, count in ((PROMPTS, room + 1), (np.ones((1, tiny.CONTEXT + 1), np.int64), 1)):
            with self.assertRaisesRegex(cleave.Error, "take 25 positions, but the model's context length is 24"):
                generate(session, prompts, count)

    def test_a_setting_that_is_not_followed_is_reported(self):
        self.configure("generation_config.json", num_beams=4, repetition_penalty=1.0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            cleave.partition(self.folder)
        self.assertEqual(len(caught), 1)
        self.assertIn("generation_config.json: the setting num_beams is not followed", str(caught[0].message))

    def test_a_suffix_picks_other_files(self):
        (self.folder / "model.onnx").rename(self.folder / "model_small.onnx")
        (self.folder / "model.onnx").write_text("not a model")
        session = pickle.loads(pickle.dumps(cleave.Session(self.folder, suffix="small", reference=True)))
        assert_same(generate(session), tiny.greedy(PROMPTS, 8))
        with self.assertRaisesRegex(cleave.Error, "no model.onnx with the suffix 'q4'.*model_small.onnx"):
            cleave.Session(self.folder, suffix="q4")
        with self.assertRaisesRegex(cleave.Error, "is a file, but `suffix=`"):
            cleave.Session(self.folder / "model_small.onnx", suffix="small")


class Sampling(FolderCase):
    def setUp(self):
        super().setUp()
        tiny.write_decoder_only(self.folder)
        self.session = cleave.Session(self.folder)

    def test_tokens_come_as_often_as_their_probabilities_say(self):
        rows = 20000
        logits = tiny.last_logits([3, 1])
        order = np.argsort(-logits)
        for settings in ({"seed": 1}, {"temperature": 2.0, "seed": 2}, {"top_k": 3, "seed": 3},
                         {"temperature": 1.5, "top_k": 9, "top_p": 0.8, "seed": 4}, {"top_k": 500, "seed": 5}):
            with self.subTest(settings):
                kept = tiny.softmax(logits[order[:settings.get("top_k")]] / settings.get("temperature", 1))
                kept = kept[np.cumsum(kept) - kept < settings.get("top_p", 1)]
                wanted = np.zeros(tiny.VOCABULARY)
                wanted[order[:len(kept)]] = kept / kept.sum()
                tokens = generate(self.session, np.tile([3, 1], (rows, 1)), 1, **settings)
                seen = np.bincount(tokens[:, 0], minlength=tiny.VOCABULARY) / rows
                # The bound is five standard deviations, so a token that is ruled out must never come.
                self.assertTrue((abs(seen - wanted) <= 5 * np.sqrt(wanted / rows)).all(), (seen, wanted))

    def test_a_seed_decides_the_tokens_and_no_seed_gives_new_ones(self):
        def sample(**settings):
            return generate(self.session, count=20, temperature=50.0, **settings)

        assert_same(sample(seed=5), sample(seed=5))
        self.assertFalse((sample(seed=5) == sample(seed=6)).all())
        self.assertFalse((sample() == sample()).all())
        # All tokens are about equally likely, so a draw that ignored the step would repeat a few.
        self.assertGreater(len(set(sample(seed=5)[0])), 8)

    def test_the_limits_of_sampling_are_greedy(self):
        for settings in ({"temperature": 0.0, "seed": 1}, {"top_k": 1}, {"top_p": 1e-6}, {"temperature": 1e-38}):
            with self.subTest(settings):
                assert_same(generate(self.session, **settings), tiny.greedy(PROMPTS, 8))

    def test_inputs_out_of_range_are_refused(self):
        for inputs, message in (({"temperature": -0.5}, "temperature must be"), ({"top_p": 1.5}, "top_p must be"),
                                ({"top_k": -3}, "top_k is -3"), ({"count": -1}, "max_new_tokens is -1"),
                                ({"prompts": np.zeros((1, 0), np.int64)}, "the prompt is empty")):
            with self.subTest(inputs), self.assertRaisesRegex(cleave.Error, message):
                generate(self.session, **inputs)


class Mistakes(FolderCase):
    def assert_refused(self, message):
        with self.assertRaisesRegex(cleave.Error, message):
            cleave.Session(self.folder)

    def test_a_folder_that_fits_no_family_says_what_it_has_and_lacks(self):
        self.assert_refused("holds no .onnx file, but .* needs decoder_model_merged.onnx")
        tiny.write_two_decoders(self.folder)
        (self.folder / "encoder_model.onnx").rename(self.folder / "model.onnx")
        self.assert_refused("takes encoder_attention_mask, but the folder has no encoder_model.onnx")
        (self.folder / "decoder_with_past_model.onnx").unlink()
        self.assert_refused("model.onnx: it takes input_ids, attention_mask and gives last_hidden_state, but a decoder")
        (self.folder / "model.onnx").unlink()
        self.assert_refused("holds decoder_model.onnx, but .* with decoder_with_past_model.onnx")
        tiny.write_decoder_only(self.folder, more_inputs=[("pixels", tiny.FLOAT, [3])])
        self.assert_refused(r"model.onnx: it takes 'pixels' \(float32\[3\]\), which no known family")

    def test_a_bad_setting_is_located(self):
        tiny.write_decoder_only(self.folder)
        self.configure(eos_token_id="</s>")
        self.assert_refused("config.json: eos_token_id")

    def test_the_encoder_and_the_prompt_must_have_as_many_rows(self):
        tiny.write_merged(self.folder)
        with self.assertRaisesRegex(cleave.Error, "input_ids has 3 rows, but the prompt has 1"):
            generate(cleave.Session(self.folder), PROMPTS[:1], **ENCODER_INPUTS)


class Commands(FolderCase):
    def setUp(self):
        super().setUp()
        tiny.write_merged(self.folder / "onnx")
        self.inputs = self.scratch / "inputs.npz"
        np.savez(self.inputs, prompt=PROMPTS, max_new_tokens=8, **ENCODER_INPUTS)
        self.wanted = tiny.greedy(PROMPTS, 8, SOURCES)

    def assert_runs(self, model, *flags):
        cli("run", model, "--inputs", self.inputs, "-o", self.scratch / "out.npz", *flags)
        assert_same(np.load(self.scratch / "out.npz")["tokens"], self.wanted)

    def test_the_saved_graph_calls_the_files_where_it_can_and_holds_them_elsewhere(self):
        for path, models in ((self.folder / "pipeline.json", 2), (self.scratch / "other/whole.json", 0)):
            path.parent.mkdir(exist_ok=True)
            cli("convert", self.folder, "-o", path)
            self.assertEqual(len(json.loads(path.read_text()).get("models", {})), models)
            self.assert_runs(path, "--reference")

    def test_a_graph_calls_the_folder_and_leaves_out_the_inputs_for_sampling(self):
        call = {"op": "call", "model": "translate", "outputs": {"tokens": "tokens"},
                "inputs": {name: name for name in ("prompt", "max_new_tokens", *ENCODER_INPUTS)}}
        tiny.write_json(self.scratch / "caller.json", format="cleave", models={"translate": "model"},
                        functions={"main": {"inputs": list(call["inputs"]), "nodes": [call], "outputs": ["tokens"]}})
        self.assert_runs(self.scratch / "caller.json", "--reference", "--dump", "translate/token")
        assert_same(np.load(self.scratch / "out.npz")["translate/token@2"], self.wanted[:, 2])

    def test_no_file_of_the_folder_is_overwritten(self):
        for file in ("config.json", "onnx/encoder_model.onnx"):
            self.assertIn("would replace the input", cli("convert", self.folder, "-o", self.folder / file, status=2))

    def test_the_split_has_the_decoders_if_inside_the_loop_and_runs_from_its_files(self):
        plan = json.loads(cli("partition", self.folder, "-o", self.scratch / "split", "--json"))
        nodes = {region["name"]: [node["name"] for node in region["nodes"]] for region in plan["regions"]}
        self.assertTrue(any(name.startswith("encoder/") for name in nodes["main.entry"]))
        self.assertTrue(all(name.startswith("decoder/") for name in nodes["main.loop0.body.if0.then"]))
        self.assert_runs(self.scratch / "split/plan.json", "--reference")

    def test_a_run_is_traced_drawn_verified_and_placed(self):
        self.assert_runs(self.folder, "--trace", self.scratch / "trace.json", "--place", "main.entry=opencl:0")
        cli("viz", self.folder, "--trace", self.scratch / "trace.json", "-o", self.scratch / "split.html")
        self.assertIn("main.loop0.body.if0.then", (self.scratch / "split.html").read_text())
        cli("verify", self.folder, "--inputs", self.inputs)
        profile = Path(__file__).parents[2] / "configs/devices/t4.json"
        self.assertIn("main.loop0", cli("place", self.folder, "--inputs", self.inputs, "--profile", profile))

    def test_a_bundle_keeps_the_defaults_and_can_still_sample(self):
        bundle = self.scratch / "model.cleave"
        cli("compile", self.folder, "-o", bundle)
        self.assert_runs(bundle)
        assert_same(np.stack(list(cleave.Session(bundle).iterate(dict(np.load(self.inputs)), "token")), 1), self.wanted)
        settings = {**ENCODER_INPUTS, "temperature": 3.0, "seed": 1}
        assert_same(generate(cleave.Session(bundle), **settings),
                    generate(cleave.Session(self.folder, reference=True), **settings))

    def test_a_loop_on_a_device_keeps_its_caches_there(self):
        def moved(count):
            session = cleave.Session(self.folder, place={"main.loop0": "opencl:0"}, stats=True)
            assert_same(generate(session, count=count, **ENCODER_INPUTS), self.wanted[:, :count])
            return sum(transfer["bytes"] for transfer in session.stats()["transfers"])

        self.assertLess(moved(8) - moved(4), 1024)

    def test_a_loop_on_a_device_samples_there(self):
        for settings in ({"top_k": 5}, {"top_p": 0.9}):
            def moved(count, settings=settings):
                inputs = {**ENCODER_INPUTS, **settings, "temperature": 3.0, "seed": 1, "count": count}
                session = cleave.Session(self.folder, place={"main.loop0": "opencl:0"}, stats=True)
                assert_same(generate(session, **inputs), generate(cleave.Session(self.folder), **inputs))
                return sum(transfer["bytes"] for transfer in session.stats()["transfers"])

            with self.subTest(settings), warnings.catch_warnings():
                warnings.simplefilter("error")
                self.assertLess(moved(8) - moved(4), 256)

    def test_a_loop_on_a_device_is_queued_ahead(self):
        session = cleave.Session(self.folder, place={"main.loop0": "opencl:0"}, stats=True)

        def waits(count):
            before = session.stats()["waits"]["opencl:0"]
            assert_same(generate(session, count=count, **ENCODER_INPUTS), self.wanted[:, :count])
            return session.stats()["waits"]["opencl:0"] - before

        self.assertLess(waits(8) - waits(2), 4)

    def test_iterate_gives_each_steps_token(self):
        steps = cleave.Session(self.folder).iterate({"prompt": PROMPTS, "max_new_tokens": 8, **ENCODER_INPUTS}, "token")
        assert_same(np.stack(list(steps), axis=1), self.wanted)
