#!/usr/bin/env python3
"""Rewrites a table in FOLDER/speed.md from the output of `downloaded.py`, `decoders.py` or `compare.py --json`.
The last also rewrites FOLDER/speed.svg.

Usage: report.py RESULTS FOLDER. Run it on the machine, and with the Python, that took the measurements.
"""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections.abc import Iterable
from html import escape
from importlib import metadata
from pathlib import Path
from typing import Any

Row = dict[str, Any]
PEERS = {"ONNX Runtime": ("ort", "ort-1t", "ort-par"), "OpenVINO": ("openvino",), "XLA": ("xla",)}
FURTHER_PEERS = {"TVM, untuned": ("tvm",), "`torch.compile`": ("torch",)}
PACKAGES = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "XLA from JAX": "jax", "TVM": "apache-tvm",
            "PyTorch": "torch"}

DECODER_PACKAGES = {"ONNX Runtime": "onnxruntime", "CTranslate2": "ctranslate2",
                    "ONNX Runtime GenAI": "onnxruntime-genai", "llama.cpp from llama-cpp-python": "llama-cpp-python"}


def duration(row: Row, engines: tuple[str, ...]) -> str:
    """The best of an engine's settings, or why it has no time."""
    times = [row[engine] for engine in engines if isinstance(row.get(engine), int | float)]
    if not times:
        return "wrong result" if row.get(engines[0]) == "wrong" else "–"
    if min(times) >= 999_500:
        return f"{min(times) / 1e6:.3g} s"
    return f"{min(times):.3g} µs" if min(times) < 999.5 else f"{min(times) / 1000:.3g} ms"


def setting(names: Iterable[str]) -> str:
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", info)
    vectors = " with AVX-512" if "avx512f" in info else " with AVX2" if "avx2" in info else ""
    peers = ", ".join(f"{name} {metadata.version((PACKAGES | DECODER_PACKAGES)[name])}" for name in names)
    cores = len(os.sched_getaffinity(0))
    return f"On {cores} cores of an {model[1] if model else 'unnamed processor'}{vectors}; {peers}."


def markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(rows: list[Row]) -> str:
    header = ["Workload", *PEERS, "cleave", "Ratio", *FURTHER_PEERS]
    lines = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for row in rows:
        times = [duration(row, engines) for engines in (*PEERS.values(), ("cleave",))]
        further = [duration(row, engines) for engines in FURTHER_PEERS.values()]
        lines.append([f"`{row['case']}`", *times, f"**{row['ratio']:.2f}**" if row["ratio"] else "–", *further])
    return markdown(lines)


def downloaded_table(rows: list[Row]) -> str:
    def figure(row: Row, engine: str, key: str) -> str:
        figures = row.get(engine, {})
        mark = " †" if key == "ms" and figures.get("differs") else ""
        return f"{figures[key]:g}{mark}" if key in figures else "–"

    header = ["Job", "ONNX Runtime, ms", "OpenVINO, ms", "cleave, ms", "Ratio", "Peak MiB", "First pass, s"]
    lines = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for row in rows:
        times = [figure(row, engine, "ms") for engine in ("onnxruntime", "openvino", "cleave")]
        pairs = [f"{figure(row, 'cleave', key)} ({figure(row, 'onnxruntime', key)})" for key in ("peak_mib", "first_s")]
        lines.append([f"`{row['job']}`", *times, f"**{row['ratio']:.2f}**" if row["ratio"] else "–", *pairs])
    return markdown(lines)


def decoders_table(rows: list[Row]) -> str:
    def figures(engine: Row) -> str:
        if "error" in engine:
            return "failed"
        return f"{engine['ms']:g} ms{' †' if engine['differs'] else ''}, {engine['peak_mib']} MiB"

    lines = [["Work", "Peers", "cleave", "Ratio"], ["---", "---", "--:", "--:"]]
    for row in rows:
        peers = [f"{name}: {figures(engine)}" for name, engine in row["engines"].items() if name != "cleave"]
        lines.append([f"`{row['decoder']}`", "; ".join(peers), figures(row["engines"]["cleave"]),
                      f"**{row['ratio']:.2f}**" if row["ratio"] else "–"])
    return markdown(lines)


def rewrite(page: Path, section: str, text: str) -> None:
    begin, end = f"<!-- {section} -->", f"<!-- end of {section} -->"
    old = page.read_text()
    page.write_text(f"{old[: old.index(begin)]}{begin}\n{text}\n\n{old[old.index(end) :]}")


def chart(rows: list[Row]) -> str:
    """A bar for each ratio, from a line at 1, on a logarithmic scale."""
    rows = [row for row in rows if row["ratio"]]
    top, pitch, per_doubling = 40, 22, 130
    one = 150 + per_doubling * max(0.0, -math.log2(min(row["ratio"] for row in rows)))
    width = one + per_doubling * max(math.log2(rows[0]["ratio"]), 2) + 60
    height = top + pitch * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" width="{width:.0f}" '
        'font-family="sans-serif" font-size="13" fill="#1f2933">',
        '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
        '<text x="12" y="24" font-weight="bold">Times as fast as the fastest of ONNX Runtime, OpenVINO and XLA</text>',
    ]
    for index, row in enumerate(rows):
        y, end = top + pitch * index, one + per_doubling * math.log2(row["ratio"])
        colour = "#2f6fb5" if row["ratio"] >= 1 else "#c2571a"
        parts += [
            f'<text x="140" y="{y + 13}" text-anchor="end">{escape(row["case"])}</text>',
            f'<rect x="{min(one, end):.1f}" y="{y}" width="{abs(end - one):.1f}" height="16" fill="{colour}"/>',
            f'<text x="{max(one, end) + 6:.1f}" y="{y + 13}">{row["ratio"]:.2f}</text>',
        ]
    parts.append(f'<path d="M{one:.1f} {top - 4}V{height - 12}" stroke="#1f2933"/>')
    return "\n".join([*parts, "</svg>", ""])


def main(results: Path, docs: Path) -> None:
    rows = sorted(map(json.loads, results.read_text().splitlines()), key=lambda row: -(row["ratio"] or 0))
    if "job" in rows[0]:
        rewrite(docs / "speed.md", "downloaded", f"{setting(['ONNX Runtime', 'OpenVINO'])}\n\n{downloaded_table(rows)}")
        return
    if "decoder" in rows[0]:
        rewrite(docs / "speed.md", "decoders", f"{setting(DECODER_PACKAGES)}\n\n{decoders_table(rows)}")
        return
    picture = chart(rows)
    rewrite(docs / "speed.md", "results", f"{setting(PACKAGES)}\n\n{table(rows)}")
    (docs / "speed.svg").write_text(picture)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
