"""A compilation database for clang-tidy alone, with precompiled headers.

g++'s are of no use to it, and parsing is most of its time too.
"""

import json
import subprocess
from pathlib import Path

HEADERS = ("library.pch.h", "protobuf.pch.h", "test.pch.h")
# They only define macros, which would have to match the precompiled header's.
OPTIMIZATION = ("-O", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE")


def write(compiler: Path, folder: Path) -> None:
    """Adapts ./compile_commands.json into `folder`, using clang-tidy's own clang."""
    entries = json.loads(Path("compile_commands.json").read_text())
    for entry in entries:
        words = [w for w in entry["arguments"] if not w.startswith(OPTIMIZATION)]
        # Findings in generated code are not ours, so it need not be searched.
        entry["arguments"] = [*words, "--system-header-prefix=proto/"]
    for header in HEADERS if compiler.exists() else ():
        flag = f"-include{header}"
        users = [e["arguments"] for e in entries if flag in e["arguments"]]
        output = str(folder / f"{header}.pch")
        _precompile(compiler, min(users, key=len), header, output)
        for words in users:
            at = words.index(flag)
            words[at : at + 1] = ["-include-pch", output]
    (folder / "compile_commands.json").write_text(json.dumps(entries))


def _precompile(compiler: Path, words: list[str], header: str, output: str) -> None:
    kept = [
        w for w in words if w.startswith(("-std", "-fPIC", "-fstack", "-fvis", "-DN"))
    ]
    for option, value in zip(words, words[1:], strict=False):
        if option in ("-iquote", "-isystem"):
            kept += [option, value]
    source = f"tools/bazel/pch/{header.replace('.pch', '')}"
    # conda's clang would otherwise take its own C++ library.
    system = ["--no-default-config", "--sysroot=/", "--gcc-toolchain=/usr"]
    command = [str(compiler), "--driver-mode=g++", *system, *kept]
    command += ["-fpch-instantiate-templates", "-xc++-header", source, "-o", output]
    subprocess.run(command, check=True)
