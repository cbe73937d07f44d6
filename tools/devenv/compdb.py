"""Turns Bazel's action graph on stdin into compile_commands.json on stdout."""

import json
import sys

# g++ options that clang's tools reject or misread.
GCC_ONLY = (
    "-fno-canonical-system-headers",
    "-Wunused-but-set-parameter",
    "-Wno-free-nonheap-object",
    "-fno-gnu-unique",
)


def main(top: str, output_base: str) -> None:
    commands: dict[str, list[str]] = {}
    for action in json.load(sys.stdin)["actions"]:
        arguments = [
            f"{output_base}/{word}" if word.startswith("external/") else word
            for word in action["arguments"]
            if word not in GCC_ONLY
        ]
        commands.setdefault(arguments[arguments.index("-c") + 1], arguments)
    entries = [
        {"directory": top, "file": file, "arguments": arguments}
        for file, arguments in sorted(commands.items())
    ]
    json.dump(entries, sys.stdout, indent=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
