"""Runs an unchanged mlir-aie program through npud."""

import os
import runpy
import sys

from . import install

_USAGE = """usage: python -m npud.iron SCRIPT [ARGUMENTS]
       python -m npud.iron -m MODULE [ARGUMENTS]

Runs it as python would, with npud as mlir-aie's runtime and tensor class."""


def _refuse(message: str) -> int:
    print(message, file=sys.stderr)
    return 2


def main(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    is_module = words[:1] == ["-m"]
    command = words[1:] if is_module else words
    if not command or command[0].startswith("-"):
        return _refuse(_USAGE)
    if not is_module:
        if not os.path.exists(command[0]):
            return _refuse(f"npud.iron: there is no script {command[0]!r}")
        # Python put the working directory there, unless it was told not to.
        if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
            sys.path[0] = os.path.dirname(os.path.realpath(command[0]))
    try:
        install()
    except ImportError as error:
        return _refuse(str(error))
    sys.argv = command
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(command[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
