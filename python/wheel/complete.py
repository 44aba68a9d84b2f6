"""Adds Graphviz, fonts and licences to an unpacked wheel, before auditwheel adds the libraries.

Usage: complete.py FOLDER EXCLUDED_LIBRARY...    Those libraries are found at run time, so they need no licence.
"""

import fnmatch
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FONTS = [Path("/usr/share/fonts/truetype/dejavu", name) for name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")]
# The code of these packages is compiled into cleave from their headers.
HEADER_PACKAGES = ["libcli11-dev", "libdlpack-dev", "nlohmann-json3-dev"]
# These are the C and C++ libraries, which every system has.
SYSTEM = ["ld-linux*", "libc.so*", "libdl.so*", "libgcc_s.so*", "libm.so*", "libpthread.so*", "libstdc++.so*"]
# manylinux takes these for granted too, so auditwheel leaves them out. A minimal system lacks them.
ASSUMED = ["libexpat.so*", "libglib-2.0.so*", "libgobject-2.0.so*", "libX11.so*", "libXext.so*", "libXrender.so*"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def matches(library: Path, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(library.name, pattern) for pattern in patterns)


def libraries_of(program: Path) -> set[Path]:
    return {Path(path) for path in re.findall(r"=> (/.*) \(0x", output("ldd", program))}


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def build_dot(dot: Path) -> None:
    plugins = Path(output("pkg-config", "--variable=libdir", "libgvc").strip(), "graphviz")
    linked = [next(plugins.glob(f"libgvplugin_{name}.so.?")) for name in ("core", "dot_layout", "pango")]
    # The libraries that `dot` loads inherit an RPATH, but not a RUNPATH.
    output(os.environ.get("CXX", "c++"), "-std=c++20", "-O1", "-s", HERE / "dot.cpp", "-o", dot, *linked, "-lgvc",
           f"-Wl,--disable-new-dtags,-rpath,$ORIGIN/graphviz:{plugins}")


def add_graphviz_files(folder: Path, libraries: set[Path]) -> None:
    (folder / "fonts").mkdir(parents=True)
    shutil.copy(HERE / "fonts.conf", folder)
    for font in FONTS:
        shutil.copy(font, folder / "fonts")
    for library in libraries:
        if matches(library, ASSUMED):
            shutil.copy(library, folder)


def package_of(file: Path) -> str:
    """dpkg may know a file with or without the /usr that has been merged into the root."""
    path = str(file.resolve())
    for known in (path, path.removeprefix("/usr")):
        found = subprocess.run(["dpkg-query", "--search", known], capture_output=True, text=True)
        if found.returncode == 0:
            return found.stdout.split(":")[0]
    sys.exit(f"{file} belongs to no Debian package, so its licence is not known")


def add_licences(folder: Path, packages: set[str]) -> None:
    folder.mkdir(parents=True)
    sources = output("dpkg-query", "--show", "--showformat=${Package}: ${source:Package} ${source:Version}\n",
                     *sorted(packages))
    system = re.findall(r'PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())[0]
    (folder / "README.txt").write_text(
        f"This wheel holds parts of these packages of {system}. Each has its licence in this folder.\n"
        f"`apt-get source NAME=VERSION` gives its source code.\n\n{sources}")
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright")
        shutil.copy(notice, folder / f"{package}.txt")
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.read_text(errors="replace")):
            if (text := Path("/usr/share/common-licenses", name)).is_file():
                shutil.copy(text, folder / name)


def main(root: Path, excluded: list[str]) -> None:
    plugins = root / "cleave/lib/cleave"
    build_dot(plugins / "dot")
    programs = [path for path in root.rglob("*") if path.is_file() and is_elf(path)]
    libraries = {library for program in programs for library in libraries_of(program)
                 if not library.is_relative_to(root) and not matches(library, SYSTEM + excluded)}
    add_graphviz_files(plugins / "graphviz", libraries)
    packages = {package_of(file) for file in [*libraries, *FONTS]} | set(HEADER_PACKAGES)
    add_licences(next(root.glob("*.dist-info")) / "licenses/bundled", packages)
    if not (plugins / "cuda.so").exists():
        print("warning: no CUDA Toolkit was found, so this wheel cannot use CUDA", file=sys.stderr)
    elif b"libnvrtc.so.13" not in (plugins / "cuda.so").read_bytes():
        print("warning: the extra `cuda` brings CUDA 13, but this wheel needs another version", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
