"""Finds the missing includes that a precompiled header hides.

Usage: includes.py COMPILE_COMMANDS [PATH...]. It parses, without that header,
each source that is built with one, or those whose names start with a PATH.
Generated sources are not ours to mend, and are left out.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Options whose value is a file to write.
OUTPUTS = ("-o", "-MF")


def is_precompiled_header(word: str) -> bool:
    return word.startswith("-include") and word.endswith(".pch.h")


def parses(entry: dict[str, Any]) -> bool:
    words = entry["arguments"]
    command = [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if previous not in OUTPUTS
        and word not in (*OUTPUTS, "-MD")
        and not is_precompiled_header(word)
    ]
    result = subprocess.run(
        [*command, "-fsyntax-only", "-w"],
        cwd=entry["directory"],
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode:
        print(f"{result.stderr}{entry['file']} failed", flush=True)
    return result.returncode == 0


def main(database: str, *paths: str) -> int:
    entries = [
        entry
        for entry in json.loads(Path(database).read_text())
        if any(map(is_precompiled_header, entry["arguments"]))
        and entry["file"].startswith(paths or "")
        and not entry["file"].startswith("bazel-out/")
    ]
    if not entries:
        sys.exit("no source there is built with a precompiled header")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(parses, entries))
    print(f"{sum(results)} of {len(results)} sources need no precompiled header")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
