#!/usr/bin/env python3
"""Times the jobs of jobs.py on ONNX Runtime, OpenVINO and cleave, and prints a line of JSON for each.

Usage: PYTHONPATH=build/python downloaded.py [JOB...]. Needs numpy, onnx, onnx_ir, sympy, onnxruntime, openvino and
huggingface_hub. Each engine has a process of its own and no compile cache. The ratio is the faster peer's time over
cleave's. "first_s" runs from opening the model to the end of the first pass over the job's inputs. Memory is the
process's peak. "differs" marks a result that is further from ONNX Runtime's than the job allows.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from jobs import JOBS

# A shared machine can halve a process's speed for seconds, so the engines take turns and each keeps its better round.
ROUNDS = 2


def work(job: str, engine: str, result: str) -> None:
    start = time.perf_counter()
    call = JOBS[job][0](engine)
    call()
    first = time.perf_counter() - start
    np.save(result, call())
    times: list[float] = []
    deadline = time.perf_counter() + 1.5
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    print(json.dumps({"ms": round(statistics.median(times) * 1e3, 1), "first_s": round(first, 1), "peak_mib": peak}))


def measured(job: str, engine: str) -> tuple[dict[str, Any], np.ndarray | None]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run([sys.executable, sys.argv[0], "--work", job, engine, f"{folder}/result.npy"],
                                  text=True, capture_output=True, env=os.environ | {"CLEAVE_CACHE_DIR": ""},
                                  timeout=200)
        except subprocess.TimeoutExpired:
            return {"error": "no result in 200 s"}, None
        if done.returncode:
            return {"error": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1][:120]}, None
        return json.loads(done.stdout.splitlines()[-1]), np.load(f"{folder}/result.npy")


def compare(job: str, engines: tuple[str, ...] = ("onnxruntime", "openvino", "cleave")) -> dict[str, Any]:
    """Each engine's figures, and the ratio, which is None where cleave or every peer fails."""
    # This run downloads and derives the files, so that no timed process pays for that.
    first, want = measured(job, "onnxruntime")
    if want is None:
        return {"job": job, "ratio": None, "onnxruntime": first, "cleave": {"error": "there is no expected result"}}
    rows: dict[str, dict[str, Any]] = {}
    allowed = JOBS[job][1] * np.linalg.norm(want)
    for engine in engines * ROUNDS:
        row, got = measured(job, engine)
        if got is not None and (got.shape != want.shape or not np.linalg.norm(got - want) <= allowed):
            row["differs"] = True
        # A failure or a wrong result in any round stands.
        rows[engine] = min(row, rows.get(engine, row),
                           key=lambda each: ("ms" in each, "differs" not in each, each.get("ms", 0)))
    peers = [row["ms"] for engine, row in rows.items() if engine != "cleave" and "ms" in row]
    ratio = round(min(peers) / rows["cleave"]["ms"], 2) if peers and "ms" in rows["cleave"] else None
    return {"job": job, "ratio": ratio, **rows}


def main() -> None:
    if sys.argv[1:2] == ["--work"]:
        work(*sys.argv[2:])
    else:
        for job in sys.argv[1:] or JOBS:
            print(json.dumps(compare(job)), flush=True)


if __name__ == "__main__":
    main()
