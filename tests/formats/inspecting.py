"""Runs npuctl inspect, with no daemon and no device."""

import json
import subprocess

from tests.harness import PATIENCE


def inspect(*arguments, expect=0, input=None):
    result = subprocess.run(
        ["npuctl", "inspect", *arguments],
        input=input,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == expect, result.stderr
    return result


def inspect_json(*arguments):
    return json.loads(inspect(*arguments, "--json").stdout)


def refusal(*arguments):
    result = inspect(*arguments, expect=2)
    assert result.stdout == ""
    return result.stderr


def uses(report):
    """The buffers as the corpus's manifest writes them: "0:R64 2:W128"."""
    letters = {"read": "R", "write": "W", "read_write": "RW"}
    return " ".join(
        f"{use['index']}:{letters[use['access']]}{use['bytes']}"
        for use in report["buffers"]
    )
