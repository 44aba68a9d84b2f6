import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

CLEAVE = Path(os.environ["CLEAVE"])
BUILD = CLEAVE.parents[1]
STAND_INS = BUILD / "test-lib"
DRIVER, LONE_DRIVER, OLD_DRIVER = (STAND_INS / folder / "libcuda.so.1" for folder in (".", "lone", "old"))
CARD = STAND_INS / "nvidia_opencl.so"
NVRTC, CUBLAS = (next(STAND_INS.glob(f"lib{name}.so.*")) for name in ("nvrtc", "cublas"))
MAJOR = int(NVRTC.suffix[1:])
LOADER = re.findall(r"/\S*/ld-\S*", Path("/proc/self/maps").read_text())[0]


def unary(op: str, *shape: int) -> str:
    operands = ["x", "x"] if op == "MatMul" else ["x"]
    return json.dumps({"format": "cleave", "functions": {"main": {
        "inputs": [{"name": "x", "dtype": "float32", "shape": shape}],
        "nodes": [{"op": op, "inputs": operands, "outputs": ["y"]}], "outputs": ["y"]}}})


class Machine(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.model = self.folder / "model.json"
        self.model.write_text(unary("Neg", 3))

    def cleave(self, *words: Any, preload: Any = (), loader: Any = (), **variables: Any) -> Any:
        # NVIDIA's own OpenCL would take the stand-in for its driver.
        vendors = "pocl.icd" if CARD in preload else self.folder
        changes = {"LD_PRELOAD": " ".join(map(str, preload)), "OCL_ICD_VENDORS": vendors, **variables}
        return subprocess.run([*loader, CLEAVE, *words], capture_output=True, text=True,
                              env=os.environ | {name: str(value) for name, value in changes.items()})

    def verify(self, device: str, **machine: Any) -> Any:
        return self.cleave("verify", self.model, "--random-inputs", "-d", device, **machine)

    def run_on(self, device: str, **machine: Any) -> Any:
        return self.cleave("run", self.model, "--random-inputs", "-d", device, **machine)

    def assert_quiet(self, done: Any) -> None:
        self.assertEqual((done.returncode, done.stderr), (0, ""))


class Drivers(Machine):
    def test_an_old_driver_gets_advice(self) -> None:
        earlier = self.cleave("devices", preload=[OLD_DRIVER], OLD_DRIVER_VERSION=MAJOR * 1000 - 960).stdout
        self.assertRegex(earlier, rf"driver is for CUDA {MAJOR - 1}\.4, .* Update the driver, or build with an older")
        lacking = self.cleave("devices", preload=[OLD_DRIVER]).stdout
        self.assertRegex(lacking, rf"driver is older than CUDA {MAJOR}\.\d+, .* Update it, or build with an older")

    def test_gpu_warns_when_it_falls_from_cuda_to_opencl(self) -> None:
        broken = {"preload": [OLD_DRIVER, CARD], "OLD_DRIVER_VERSION": 11080}
        done = self.run_on("gpu", **broken)
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stderr, "warning: stand-in card is used as opencl:0, since cuda is unavailable: .*11.8")
        self.assert_quiet(self.run_on("opencl:0", **broken))
        self.assert_quiet(self.run_on("gpu", preload=[DRIVER, CARD]))

    def test_auto_counts_a_card_once(self) -> None:
        def candidates(*words: str) -> list[str]:
            profile = self.folder / "profile.json"
            done = self.cleave("place", self.model, "--save-profile", profile, *words, preload=[DRIVER, CARD],
                               CLEAVE_CACHE_DIR=self.folder)
            self.assertEqual(done.returncode, 0, done.stderr)
            return sorted(json.loads(profile.read_text())["devices"])

        self.assertEqual(candidates(), ["cpu", "cuda:0", "cuda:1"])
        self.assertEqual(candidates("--place", "main.entry=opencl:0"), ["cpu", "cuda:1", "opencl:0"])


class Libraries(Machine):
    def setUp(self) -> None:
        super().setUp()
        compilers = self.folder / "compilers"
        compilers.mkdir()
        (compilers / "bin").symlink_to("/usr/bin")
        # The loader forgets the folders that ldconfig has added, and no variable leads to a toolkit or a Python.
        self.bare: dict[str, Any] = {
            "preload": [LONE_DRIVER], "loader": [LOADER, "--inhibit-cache"], "PATH": compilers / "bin",
            "CLEAVE_PLUGIN_PATH": BUILD / "lib/cleave", "CUDA_PATH": self.folder, "CUDA_HOME": "", "HOME": "",
            "VIRTUAL_ENV": "", "CONDA_PREFIX": "", "PYTHONPATH": "", "LD_LIBRARY_PATH": ""}
        if "NVRTC cannot be loaded" not in self.cleave("devices", **self.bare).stdout:
            self.skipTest("NVRTC is among the system's own libraries, and cannot be hidden")

    def install(self, folder: str, library: Path) -> None:
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        (self.folder / folder / library.name).symlink_to(library)

    def test_pips_packages_are_found_and_a_missing_cublas_is_reported(self) -> None:
        self.model.write_text(unary("MatMul", 256, 256))
        site = "venv/lib/python3.12/site-packages"
        active = self.bare | {"VIRTUAL_ENV": self.folder / "venv"}
        self.install(f"{site}/nvidia/cu13/lib", NVRTC)
        done = self.run_on("cuda:0", **active)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stderr, "warning: cuda:0: .* cuBLAS cannot be loaded .* `pip install 'nvidia-cublas")
        self.assert_quiet(self.run_on("cuda:0", **active, CLEAVE_CUBLAS=0))
        self.install(f"{site}/nvidia/cublas/lib", CUBLAS)
        self.assert_quiet(self.verify("cuda:0", **active))
        self.assert_quiet(self.run_on("cuda:0", **self.bare | {"PYTHONPATH": self.folder / site}))

    def test_the_real_nvrtc_finds_its_builtins_in_a_toolkit_that_the_loader_does_not_know(self) -> None:
        machine = self.bare | {"CUDA_PATH": "", "preload": []}
        self.assert_quiet(self.cleave("compile", self.model, "-d", "gpu", "--profile", "configs/devices/h100.json",
                                      "-o", self.folder / "model.cleave", **machine))

    def test_a_bundle_with_cubins_needs_no_nvrtc(self) -> None:
        bundle = self.folder / "model.cleave"
        self.assert_quiet(self.cleave("compile", self.model, "-d", "cuda:0", "-o", bundle, preload=[DRIVER]))
        done = self.cleave("run", bundle, "--random-inputs", **self.bare)
        self.assert_quiet(done)
        self.assertEqual(done.stdout, self.run_on("cpu").stdout)
        self.assertRegex(self.cleave("devices", **self.bare).stdout,
                         "cuda:0 +unavailable: it can run only bundles, .* `pip install 'nvidia-cuda-nvrtc")
        self.assertEqual(self.run_on("cuda:0", **self.bare).returncode, 3)


class OpenclMemory(Machine):
    def setUp(self) -> None:
        super().setUp()
        self.model.write_text(unary("Neg", 1_000_000))

    def test_copies_go_through_pinned_memory_and_a_buffer_may_be_as_large_as_the_driver_allows(self) -> None:
        self.assert_quiet(self.verify("opencl:0", preload=[CARD], CARD_LARGEST_BUFFER=4_000_000))

    def test_a_larger_value_is_refused_with_the_limit(self) -> None:
        done = self.run_on("opencl:0", preload=[CARD], CARD_LARGEST_BUFFER=3 << 20)
        self.assertEqual(done.returncode, 3)
        self.assertRegex(done.stderr, r"opencl:0: out of memory: .* allows only 3(\.0)? MiB in one buffer")

    def test_a_lack_of_memory_shows_when_a_buffer_is_allocated(self) -> None:
        done = self.run_on("opencl:0", preload=[CARD], CARD_FREE_BYTES=3 << 20)
        self.assertEqual(done.returncode, 3)
        self.assertRegex(done.stderr, "opencl:0: out of memory: cannot allocate .*CL_MEM_OBJECT_ALLOCATION_FAILURE")
