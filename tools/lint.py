"""Runs the formatters' checks, the linters and the type checker. With --format, rewrites files instead."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
# Holds the build's compile commands as clang-tidy can take them.
COMMANDS = BUILD / "lint"
ENVIRONMENT = Path(os.environ["LAKEFEED_ENV"])
# One empty file for each translation unit that has passed clang-tidy, named by a hash of all it depends on.
PASSED = Path(os.environ["LAKEFEED_ENV_HOME"]) / "clang-tidy"


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def cpp_files() -> list[Path]:
    found = (path for folder in ("src", "tests", "bench") for path in (ROOT / folder).rglob("*"))
    return sorted(path for path in found if path.suffix in (".cc", ".h"))


def project_dependencies() -> dict[Path, list[Path]]:
    """For each source file, the project's files that the last build read to compile it."""
    listing = subprocess.run(["ninja", "-t", "deps"], cwd=BUILD, check=True, capture_output=True, text=True).stdout
    dependencies = {}
    for block in listing.strip().split("\n\n"):
        names = (line.strip() for line in block.splitlines()[1:])
        paths = [(BUILD / name).resolve() for name in names if not name.startswith(str(ENVIRONMENT))]
        paths = [path for path in paths if not path.name.startswith("cmake_pch")]
        if paths:
            dependencies[paths[0]] = [path for path in paths if path.is_relative_to(ROOT)]
    return dependencies


def tidy(source: Path, command: str, dependencies: list[Path]) -> bool:
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for path in (ROOT / ".clang-tidy", Path(__file__), *dependencies):
        digest.update(path.read_bytes())
    passed = PASSED / digest.hexdigest()
    if passed.exists():
        return True
    # clang must read the environment's own GCC headers, and not the machine's.
    compiler_folder = next(ENVIRONMENT.glob("lib/gcc/*/*/crtbegin.o")).parent
    sysroot = next(ENVIRONMENT.glob("*/sysroot"))
    flags = [f"--gcc-install-dir={compiler_folder}", f"--sysroot={sysroot}", f"-isystem{ENVIRONMENT}/include", "-w"]
    arguments: list[str | Path] = [
        "clang-tidy",
        "--quiet",
        "-p",
        COMMANDS,
        *(f"--extra-arg={flag}" for flag in flags),
        source,
    ]
    result = subprocess.run(arguments, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def tidy_all() -> bool:
    PASSED.mkdir(exist_ok=True)
    units = json.loads((BUILD / "compile_commands.json").read_text())
    # clang cannot read GCC's precompiled headers. Without them it also notices a missing #include.
    units = [unit for unit in units if "cmake_pch" not in unit["file"]]
    for unit in units:
        unit["command"] = re.sub(r" (-include \S+cmake_pch\S+|-fpch-preprocess|-Winvalid-pch)", "", unit["command"])
    COMMANDS.mkdir(exist_ok=True)
    (COMMANDS / "compile_commands.json").write_text(json.dumps(units))
    commands = {Path(unit["file"]): unit["command"] for unit in units}
    dependencies = project_dependencies()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(
            list(pool.map(lambda source: tidy(source, commands[source], dependencies[source.resolve()]), commands))
        )


def main() -> int:
    if sys.argv[1:] == ["--format"]:
        results = [
            succeeds("clang-format", "-i", *cpp_files()),
            succeeds("ruff", "check", "--quiet", "--fix-only"),
            succeeds("ruff", "format", "--quiet"),
        ]
    else:
        results = [
            succeeds("clang-format", "--dry-run", "--Werror", *cpp_files()),
            succeeds("ruff", "check", "--quiet"),
            succeeds("ruff", "format", "--quiet", "--check"),
            succeeds("mypy"),
            tidy_all(),
        ]
        print("lint passed" if all(results) else "lint failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
