"""Large models: modules, costs, families and conditions."""

import json
from pathlib import Path

from page_case import PageCase, item, node, row

LAYERS = "/dec/layers.{0..2}/*"


class Modules(PageCase):
    def speech_model(self) -> Path:
        """A small encoder, and a decoder of three layers, each with a product and some shape arithmetic."""
        nodes = [node("Neg", ["x"], "/enc/Neg"), node("Abs", ["/enc/Neg"], "/enc/Abs")]
        for layer in range(3):
            at, before = f"/dec/layers.{layer}/", nodes[-1]["outputs"][0]
            nodes += [node("Shape", [before], at + "s0")]
            nodes += [node("Abs", [f"{at}s{i}"], f"{at}s{i + 1}") for i in range(20)]
            nodes += [node("MatMul", [before, "w"], at + "MatMul")]
            nodes += [node("Reshape", [at + "MatMul", at + "s20"], at + "r")]
        nodes += [node("CumProd", [at + "r", "zero"], "/dec/CumProd")]
        nodes += [node(op, ["/dec/CumProd"], f"present.{i}") for i, op in enumerate(["Neg", "Abs", "Floor", "Ceil"])]
        main = {
            "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 32]}],
            "constants": [
                {"name": "w", "dtype": "float32", "shape": [32, 32], "data": 1},
                {"name": "zero", "dtype": "int64", "shape": [], "data": 0},
            ],
            "nodes": nodes,
            "outputs": [f"present.{i}" for i in range(4)],
        }
        return self.write("speech.json", {"format": "cleave", "functions": {"main": main}})

    def open(self, name: str) -> None:
        self.page.press("0")
        self.page.click(item(name, ".toggle"))

    def test_a_region_opens_into_modules_and_these_into_theirs(self) -> None:
        self.draw(self.speech_model(), "--level", "regions")
        self.open("main.entry")
        self.assertLessEqual({"/enc/*", "/dec/*"}, set(self.shown()))
        self.open("/dec/*")
        self.assertEqual(self.text(item(LAYERS, ".repeats")), "×3")
        self.assertNotIn("/dec/layers.1/*", self.shown())
        self.open(LAYERS)
        self.open("/dec/layers.1/*")
        self.assertIn("/dec/layers.1/MatMul", self.shown())
        self.assertNotIn("/dec/layers.1/s0", self.shown())
        self.open("shape arithmetic")
        self.assertIn("/dec/layers.1/s0", self.shown())
        self.assertEqual(self.overlaps(), [])

    def test_a_large_region_starts_open_and_gives_costs_for_the_inputs(self) -> None:
        self.draw(self.speech_model(), "--input", f"x={[[0] * 32] * 5}")
        self.assertTrue(self.text(item(LAYERS, ".summary")).startswith("MatMul ×3"), "Abs is commoner, but costs less")
        # The products take 3 * 2 * 5 * 32 * 32 FLOPs, and the seven other ops take 5 * 32 each.
        self.assertEqual(self.text(item(LAYERS, ".figure")), "31 kFLOP · 96%")
        self.assertEqual(self.text(item("outputs")), "present.*4 tensors, 2.5 KiB")
        self.page.click('[aria-label="Outputs"] summary')
        self.page.click(row("Outputs", "present.2"))
        self.assertEqual(self.facts()["Type"], "float32[5, 32]")
        self.page.click("#home")
        self.assertNotIn("this order is a guess", self.text("#panel"))
        self.page.click(row("Costliest modules", "/dec/*"))
        self.assertEqual(self.selected(), ["/dec/*"])

    def test_a_moved_module_has_its_rule_in_the_config(self) -> None:
        model = self.speech_model()
        self.draw(model)
        self.assertIn("this order is a guess", self.text("#panel"))
        self.assertEqual(self.text(item("outputs")), "present.*4 tensors of n×32")
        self.find("/dec/*")
        self.page.click("#choice-1")
        self.assertEqual(self.facts()["No kernel"], "CumProd: left on the cpu")
        self.find("/dec/layers.1/*")
        self.page.press("d")
        config = self.check_download(model)
        self.assertEqual(json.loads(config.read_text())["nodes"], {"/dec/*": "cuda:0", "/dec/layers.1/*": "opencl:0"})
        devices = self.node_devices(model, "-c", config)
        names = ["/enc/Abs", "/dec/layers.0/MatMul", "/dec/layers.1/MatMul", "/dec/CumProd"]
        self.assertEqual([devices[name] for name in names], ["cpu", "cuda:0", "opencl:0", "cpu"])

        self.find(LAYERS)
        self.page.click("#choice-0")
        rules = json.loads(self.check_download(model).read_text())["nodes"]
        self.assertEqual(rules, {"/dec/*": "cuda:0", LAYERS: "cpu"})
        self.find("main.entry")
        self.page.click("#choice-2")
        self.assertNotIn("nodes", json.loads(self.check_download(model).read_text()))

    def test_a_module_moves_in_every_branch_that_has_it(self) -> None:
        def side(name: str) -> dict[str, object]:
            nodes = [node("Neg", ["x"], f"/a/{name}0"), node("Abs", [f"/a/{name}0"], f"/a/{name}1")]
            return {"nodes": [*nodes, node("Neg", [f"/a/{name}1"], name)], "outputs": [name]}

        model = self.model([node("if", ["c"], "y", **{name: side(name) for name in ("then", "else")})], "y")
        self.draw(model, "--level", "modules")
        self.page.click(item("/a/*"))
        self.page.click("#choice-1")
        self.assertEqual(self.page.each(item("/a/*", ".device")), ["cuda:0", "cuda:0"])
        self.check_download(model)

    def test_a_merged_decoder_has_a_card_and_one_row(self) -> None:
        def side(name: str) -> dict[str, object]:
            names = ["t", *(f"decoder//layers.{i}/{name}" for i in range(40))]
            nodes = [node("MatMul", [before, "t"], after) for before, after in zip(names, names[1:])]
            return {"nodes": nodes, "outputs": names[-1:]}

        step = node("if", ["c"], "u", **{name: side(name) for name in ("then", "else")})
        body = {"inputs": ["t"], "nodes": [step], "outputs": ["u"]}
        loop = node("while", ["x"], "y", cond={"inputs": ["s"], "nodes": [], "outputs": ["c"]}, body=body)
        inputs = [{"name": "x", "dtype": "float32", "shape": [8, 8]}, {"name": "c", "dtype": "bool", "shape": []}]
        main = {"inputs": inputs, "nodes": [loop], "outputs": ["y"]}
        self.draw(self.write("decoder.json", {"format": "cleave", "functions": {"main": main}}))
        self.assertTrue(self.text(item("main.loop0.body.if0.else", ".contents")).startswith("decoder"))
        self.assertIn("costs per iteration", self.text(item("main.loop0", "> .header")))
        rows = self.page.each('[aria-label="Costliest modules"] .row', "e.title")
        self.assertEqual(rows, ["decoder/*", "decoder//layers.{0..39}/*"])
        self.page.click(row("Costliest modules", rows[0]))
        self.assertEqual(self.facts()["Arithmetic"], "41 kFLOP per iteration")
        self.page.press("0")
        self.page.click(item("main.loop0.body.if0", "> .header .toggle"))
        self.assertTrue(self.text(item("main.loop0.body.if0", ".contents")).startswith("decoder"))
        self.assertEqual(self.text(item("main.loop0.body.if0", ".test")), "if c")

    def test_a_condition_is_spelt_out_and_a_dead_branch_is_dimmed(self) -> None:
        sides = {side: {"nodes": [node("Neg", ["x"], side)], "outputs": [side]} for side in ("then", "else")}
        model = self.model([node("Not", ["c"], "p"), node("if", ["p"], "y", **sides)], "y")
        self.draw(model)
        self.assertEqual(self.text(item("main.if0.cond", ".test")), "not c")
        self.assertEqual(self.page.each(".card.skipped"), [])

        self.draw(model, "--fix", "c=true")
        self.assertEqual(self.text(item("main.if0.cond", ".decided")), "always false")
        self.assertEqual(self.page.each(".card.skipped", "e.ariaLabel"), ["main.if0.then"])
        self.page.click(item("main.if0.then"))
        self.assertIn("never", self.facts()["Runs"])
