"""Runs the linters (`check`) or the formatters (`fix`) on the given files."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import tidy_database


def select(files: list[str], *patterns: str) -> list[str]:
    return [f for f in files if any(fnmatch("/" + f, "*/" + p) for p in patterns)]


def plan(fix: bool, files: list[str], database: str) -> list[list[str]]:
    """Returns the command lines to run."""
    native = select(files, "*.cc", "*.h", "*.c", "*.proto")
    starlark = select(files, "BUILD.bazel", "MODULE.bazel", "WORKSPACE", "*.bzl")
    python = select(files, "*.py")
    # Only the client's packages, which newer Bazels build, have to load their rules.
    warnings = "--warnings=-" + ",-".join(
        [
            f"native-cc-{rule}"
            for rule in ("binary", "common", "import", "info", "library", "test")
        ]
        + [f"native-cc-toolchain{suffix}" for suffix in ("", "-suite")]
        + ["native-py", "native-sh-test", "native-sh-binary"]
    )
    if fix:
        steps = [
            (["clang-format", "-i"], native),
            (["buildifier", "--lint=fix", warnings], starlark),
            (["ruff", "check", "--quiet", "--fix-only"], python),
            (["ruff", "format", "--quiet"], python),
        ]
    else:
        sources = [f for f in python if not f.startswith("tests/") and "_test" not in f]
        steps = [
            (["clang-format", "--dry-run", "--Werror"], native),
            (["buildifier", "--mode=check", "--lint=warn", warnings], starlark),
            (["shellcheck", "-x"], select(files, "*.sh", "tools/dev", ".ci/run")),
            (["ruff", "check", "--quiet"], python),
            (["ruff", "format", "--quiet", "--diff"], python),
            (["mypy"], sources),
            (["actionlint"], select(files, ".github/workflows/*.yml")),
        ]
        tidy = ["clang-tidy", "--quiet", "-p", database]
        steps += [(tidy, [file]) for file in select(files, "*.cc", "*.c")]
    return [command + operands for command, operands in steps if operands]


def main(mode: str, preferred: str, *files: str) -> int:
    def run(command: list[str]) -> bool:
        program = Path(preferred, command[0])
        result = subprocess.run(
            [str(program) if program.exists() else command[0], *command[1:]],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if result.returncode:
            print(f"{result.stdout}{command[0]} failed", flush=True)
        return result.returncode == 0

    fix = mode == "fix"
    with (
        tempfile.TemporaryDirectory() as database,
        ThreadPoolExecutor(1 if fix else os.cpu_count()) as pool,
    ):
        if not fix and select(list(files), "*.cc", "*.c"):
            tidy_database.write(Path(preferred, "clang-22"), Path(database))
        results = list(pool.map(run, plan(fix, list(files), database)))
    if not fix:
        print(f"{sum(results)} of {len(results)} lint checks are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
