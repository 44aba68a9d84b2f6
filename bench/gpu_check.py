"""Runs the kernel tests and the cases on a GPU, and times the workloads and the downloaded models beside peers.

On a device that only stands in for a GPU it does the same work, and shows no time.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PEERS = ("ort", "torch", "torch-compile")
Result = dict[str, Any]  # `median_us`, or `error` and perhaps `reason`.


@dataclass
class Bench:
    build: Path
    device: str
    is_gpu: bool
    seconds: float
    limit: float


def environment(build: Path) -> dict[str, str]:
    """For cleave's programs. They find NVIDIA's pip packages themselves, but do not know which Python this is."""
    folders = [build / "kit-lib", os.environ.get("LD_LIBRARY_PATH")]
    changes = {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder),
               "PYTHONPATH": ":".join(sys.path)}
    if cases := os.environ.get("CLEAVE_CASES"):
        changes["CLEAVE_CASES"] = ":".join(str(Path(folder).resolve()) for folder in cases.split(":"))
    return {**os.environ, **changes}


def find_device(build: Path, kind: str | None) -> tuple[dict[str, Any], bool]:
    """The first device of that kind, or the first GPU, and whether it is a real one."""
    listing = subprocess.run([build / "bin/cleave", "devices", "--json"], env=environment(build), capture_output=True,
                             text=True)
    if listing.returncode:
        sys.exit(f"gpu-check: cleave does not start here: {listing.stderr.strip()}")
    devices = [device for device in json.loads(listing.stdout)["devices"] if device["name"] != "cpu"]
    for device in devices:
        is_wanted = device["name"] == f"{kind}:0" if kind else device["gpu"] and device["name"].endswith(":0")
        if is_wanted and device["available"]:
            return device, device["gpu"] and not device["description"].startswith("stand-in")
    found = "".join(f"\n  {d['name']}: {d['reason'] or d['description'] + ('' if d['gpu'] else ' (not a GPU)')}"
                    for d in devices)
    sys.exit(f"gpu-check: there is no {f'{kind}:0' if kind else 'GPU'}. cleave finds:{found or ' only the cpu'}")


def run_suite(build: Path, suite: str, pattern: str, scratch: Path) -> Result:
    report = scratch / f"{suite}.json"
    command = [str(build / f"test-bin/{suite}_test"), f"--gtest_filter={pattern}", f"--gtest_output=json:{report}"]
    done = subprocess.run([*command, "--gtest_brief=1"], cwd=ROOT, env=environment(build), text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    groups = json.loads(report.read_text())["testsuites"] if report.exists() else []
    tests = [test for group in groups for test in group["testsuite"]]
    failed = [test["name"] for test in tests if "failures" in test]
    skipped = [test["name"] for test in tests if test["result"] == "SKIPPED"]
    passed = len(tests) - len(failed) - len(skipped)
    is_right = done.returncode == 0 and passed > 0
    if not is_right:
        print(done.stdout, f"{suite}_test ended with status {done.returncode}", sep="\n")
    print(f"{suite}_test: {passed} passed, {len(failed)} failed, {len(skipped)} skipped", *skipped, sep="\n  ",
          flush=True)
    return {"right": is_right, "passed": passed, "failed": failed, "skipped": skipped}


def call(command: list[Any], env: dict[str, str], limit: float) -> Result:
    """The JSON that a command prints, or how it failed."""
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return {"error": "too slow", "reason": f"no result within {limit:g} s"}
    try:
        return json.loads(done.stdout)
    except json.JSONDecodeError:
        lines = done.stderr.strip().splitlines() or [f"it ended with status {done.returncode}"]
        return {"error": "failed", "reason": lines[-1]}


def time_cleave(bench: Bench, case: Path, device: str, tolerance: list[str]) -> Result:
    cleave, env = bench.build / "bin/cleave", environment(bench.build)
    job = [next(case.glob("model*")), "--inputs", case / "in_0.npz", "-d", device, "--json"]
    verdict = call([cleave, "verify", *job, "--expect", case / "out_0.npz", *tolerance], env, bench.limit)
    if "match" not in verdict:
        return verdict
    if not verdict["match"]:
        return {"error": "wrong", "reason": json.dumps(verdict["first"])}
    return call([cleave, "bench", *job, "--seconds", str(bench.seconds)], env, bench.limit)


def time_peer(bench: Bench, case: Path, peer: str) -> Result:
    # Without a GPU the peers take the processor, and must not see a stand-in driver.
    env = {name: value for name, value in os.environ.items() if bench.is_gpu or name != "LD_PRELOAD"}
    return call([sys.executable, ROOT / "bench/gpu_peers.py", peer, "cuda" if bench.is_gpu else "cpu", case,
                 str(bench.seconds)], env, bench.limit)


def time_workload(bench: Bench, case: Path, peers: list[str], atol: float | None = None) -> dict[str, Result]:
    tolerance = ["--atol", str(atol)] if atol else []
    results = {device: time_cleave(bench, case, device, tolerance) for device in ("cpu", bench.device, "auto")}
    results |= {peer: time_peer(bench, case, peer) for peer in peers}
    kept = ("error", "reason", "median_us") if bench.is_gpu else ("error", "reason")
    return {engine: {"right": "error" not in result} | {key: result[key] for key in kept if key in result}
            for engine, result in results.items()}


def print_row(name: str, results: dict[str, Result]) -> None:
    cells = [f"{r['median_us']:.1f}" if "median_us" in r else r.get("error", "right") for r in results.values()]
    reasons = [f"\n  {engine}: {r['reason']}" for engine, r in results.items() if "reason" in r]
    print(f"{name:16}" + "".join(f"{cell:>14}" for cell in cells) + "".join(reasons), flush=True)


def print_heading(bench: Bench, peers: list[str]) -> None:
    title = "microseconds" if bench.is_gpu else "not timed"
    print(f"\n{title:16}" + "".join(f"{engine:>14}" for engine in ["cpu", bench.device, "auto", *peers]))


def time_workloads(bench: Bench, names: list[str], peers: list[str], scratch: Path) -> dict[str, dict[str, Result]]:
    """Empty if they cannot be written."""
    made = subprocess.run([sys.executable, ROOT / "bench/make.py", scratch, *names], capture_output=True, text=True)
    if made.returncode:
        print(f"The workloads cannot be written: {made.stderr.strip().splitlines()[-1]}\n"
              "They need numpy, onnx and onnxruntime or onnxruntime-gpu. PYTHON names the interpreter.")
        return {}
    print_heading(bench, peers)
    rows = {}
    for name in made.stdout.split():
        rows[name] = time_workload(bench, scratch / name, peers)
        print_row(name, rows[name])
    return rows


def time_models(bench: Bench, names: list[str], peers: list[str], scratch: Path) -> dict[str, dict[str, Result]] | None:
    """Has a row for each downloaded model that is found. It is None if their cases cannot be written."""
    made = call([sys.executable, ROOT / "bench/gpu_models.py", scratch, *names], dict(os.environ), 10 * bench.limit)
    if "error" in made:
        print(f"The cases of the downloaded models cannot be written: {made['reason']}")
        return None
    found = {name: atol for name, atol in made.items() if atol is not None}
    # Only ONNX Runtime can run these files, and it has no token loop to run a folder with.
    peers = [peer for peer in peers if peer == "ort"]
    if found:
        print_heading(bench, peers)
    rows = {}
    for name, atol in found.items():
        case = scratch / name
        rows[name] = time_workload(bench, case, peers if (case / "model.onnx").exists() else [], atol)
        print_row(name, rows[name])
    if absent := [name for name in made if name not in found]:
        print(f"These models are not in Hugging Face's cache, or huggingface_hub is missing: {', '.join(absent)}")
    return rows


def are_right(rows: dict[str, dict[str, Result]]) -> bool:
    return all(result["right"] for row in rows.values() for engine, result in row.items() if engine not in PEERS)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--device", choices=["cuda", "opencl"], help="its device 0 is used (default: the first GPU)")
    parser.add_argument("--only", choices=["tests", "workloads", "models"])
    parser.add_argument("--workloads", nargs="+", default=[], metavar="NAME", help="of bench/make.py (default: all)")
    parser.add_argument("--models", nargs="+", default=[], metavar="NAME",
                        help="of bench/gpu_models.py (default: all that are downloaded)")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS[:2]), help="(default: ort torch)")
    parser.add_argument("--seconds", type=float, default=1, help="to time each engine for (default: 1)")
    parser.add_argument("--limit", type=float, default=120, help="seconds that one may take in all (default: 120)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    device, is_gpu = find_device(args.build, args.device)
    bench = Bench(args.build, device["name"], is_gpu, args.seconds, args.limit)
    print(f"{bench.device}: {device['description']}", flush=True)
    if not is_gpu:
        print("This is not a GPU. Results are checked, but no time is shown, and the peers run on the processor.")

    report: dict[str, Any] = {"device": bench.device, "description": device["description"], "gpu": is_gpu}
    is_right = True
    with tempfile.TemporaryDirectory() as folder:
        if args.only in (None, "tests"):
            kind = bench.device.split(":")[0]
            report["tests"] = {suite: run_suite(args.build, suite, pattern, Path(folder))
                               for suite, pattern in (("gpu", f"*/{kind}"), ("cases", f"*_on_{kind}"))}
            is_right = all(suite["right"] for suite in report["tests"].values())
        if args.only in (None, "workloads"):
            rows = report["workloads"] = time_workloads(bench, args.workloads, args.peers, Path(folder))
            is_right = is_right and bool(rows) and are_right(rows)
        if args.only in (None, "models"):
            models = report["models"] = time_models(bench, args.models, args.peers, Path(folder))
            # Finding none is a failure only where they were asked for.
            fewest = max(len(set(args.models)), args.only == "models")
            is_right = is_right and models is not None and len(models) >= fewest and are_right(models)
    if args.json:
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
