"""Runs clang-tidy, skipping each source that has passed before with the same content.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER FILE...

A source's key covers its text, that of the project's headers that it includes, its flags, the checks and the tool's
version. It leaves out where the checkout lies, so all checkouts share one cache.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Version 22 skips the system's headers, which makes it nearly three times as fast.
PROGRAM = "clang-tidy-22" if shutil.which("clang-tidy-22") else "clang-tidy-19"
TIDY = [PROGRAM, "--quiet", "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-w"]


def project_files(source: Path, flags: list[str]) -> list[Path]:
    """The source and every header of the project that it may include."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith(f"-I{ROOT}")]
    found = [source]
    for file in found:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
            candidates = [(folder / name).resolve() for folder in [file.parent, *folders]]
            found += {header for header in candidates if header.is_file() and header not in found}
    return sorted(found)


def key_of(source: Path, command: str, setup: str) -> str:
    parts = [setup, command]
    parts += [config.read_text() for config in ROOT.glob("*/.clang-tidy") if config.parent in source.parents]
    for file in project_files(source, shlex.split(command)):
        parts += [str(file), file.read_text()]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def check(source: Path, build: Path, stamp: Path) -> bool:
    if stamp.exists():
        return True
    result = subprocess.run([*TIDY, "-p", build, source], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main(build: Path, cache: Path, files: list[Path]) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    version = subprocess.check_output([TIDY[0], "--version"], text=True)
    setup = " ".join([*TIDY, *re.findall(r"version \S+", version), (ROOT / ".clang-tidy").read_text()])
    cache.mkdir(parents=True, exist_ok=True)
    # Headers are checked with the sources that include them.
    sources = [file for file in files if file in commands]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda s: check(s, build, cache / key_of(s, commands[s], setup)), sources))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name).resolve() for name in sys.argv[3:]]))
