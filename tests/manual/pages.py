"""Reads the checkout's Markdown files."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

# Bazel's runfiles are links into the checkout.
TOP = Path(__file__).resolve().parents[2]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
_SPAN = re.compile(r"`([^`]+)`")


def files(*suffixes):
    """The checkout's files, without what builds and tools leave in it."""
    found = []
    for folder, folders, names in os.walk(TOP):
        folders[:] = [
            name
            for name in folders
            if name == ".github" or not re.match(r"\.|bazel-|out$|debian$", name)
        ]
        found += [Path(folder, name) for name in names if name.endswith(suffixes)]
    return sorted(found)


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(TOP))
        self._text = path.read_text("utf-8")
        self._prose = _FENCE.sub("", self._text)

    def blocks(self, *languages):
        return [
            textwrap.dedent(body)
            for language, body in _FENCE.findall(self._text)
            if language in languages
        ]

    def spans(self):
        return [" ".join(span.split()) for span in _SPAN.findall(self._prose)]

    def links(self):
        """The file and the anchor, or "", of each relative link."""
        for target in re.findall(r"\]\(([^)\s]+)\)", _SPAN.sub("", self._prose)):
            if not re.match(r"\w+:", target):
                file, _, anchor = target.partition("#")
                yield (self.path.parent / file).resolve() if file else self.path, anchor

    def anchors(self):
        """As GitHub makes them from the headings."""
        return {
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", self._prose, re.M)
        }

    def commands(self):
        """The `sh` blocks, cut wherever a shell would have a whole command."""
        found, pending = [], ""
        for line in "".join(self.blocks("sh")).splitlines(keepends=True):
            pending += line
            parse = subprocess.run(["bash", "-nc", pending], capture_output=True)
            if not parse.stderr and not line.endswith("\\\n"):
                found.append(pending)
                pending = ""
        assert not pending, f"{self.name} has an unfinished command: {pending}"
        return found


PAGES = [Page(path) for path in files(".md")]
