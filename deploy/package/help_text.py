"""Reads a program's --help, the one source of its man page and completion."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

# Where CLI11 starts a description.
_COLUMN = 30


@dataclass
class Entry:
    """A flag, a positional argument or a subcommand."""

    names: list[str]
    value: str
    choices: list[str]
    description: str


@dataclass
class Section:
    """Entries, or lines of text; indented ones keep their layout."""

    title: str
    entries: list[Entry] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


@dataclass
class Command:
    words: list[str]
    summary: str
    usage: str
    sections: list[Section]
    subcommands: list["Command"] = field(default_factory=list)

    @property
    def flags(self) -> list[Entry]:
        entries = (entry for section in self.sections for entry in section.entries)
        return [entry for entry in entries if entry.names[0].startswith("-")]


def _entry(text: str) -> Entry:
    first, *more = text.split("\n")
    term, *rest = re.split(r"(?<!,) {2,}", first.strip(), maxsplit=1)
    if not rest and not more and first[_COLUMN - 1 : _COLUMN] == " ":
        term, rest = first[:_COLUMN].strip(), [first[_COLUMN:]]
    description = " ".join(part.strip() for part in rest + more)
    names, _, details = re.sub(r", +", ",", term).partition(" ")
    value = re.match(r"(?!REQUIRED)[A-Z][A-Z=]*(:PORT)?(?![a-z])", details)
    choices = re.search(r"\{(.*?)\}", details)
    if default := re.search(r"(?<!in) \[([^]]+)\]", details):
        description += f" (default: {default[1]})"
    return Entry(
        names.split(","),
        value[0] if value else "",
        choices[1].split(",") if choices else [],
        description,
    )


def parse(words: list[str], text: str) -> Command:
    summary, usage, body = re.split(r"(?m)^Usage: (.*)\n", text, maxsplit=1)
    sections: list[Section] = []
    # A description's further lines stay with its first.
    for line in re.split(rf"\n(?! {{{_COLUMN}}})", body):
        heading = re.fullmatch(r"([A-Z][^.:]*):", line)
        if heading or not sections:
            sections.append(Section(heading[1] if heading else "Notes"))
        if heading:
            continue
        last = sections[-1]
        listed = last.title in ("Positionals", "Subcommands") and line[:2] == "  "
        if (listed or line.startswith("  -")) and not last.lines:
            last.entries.append(_entry(line))
        elif line[:1].strip() and last.title != "Notes":
            sections.append(Section("Notes", lines=[line]))
        elif line or last.lines:
            last.lines.append(line)
    sections = [section for section in sections if section.entries or section.lines]
    return Command(words, " ".join(summary.split()), usage, sections)


def read(program: Path, *subcommand: str) -> Command:
    text = subprocess.check_output([program, *subcommand, "--help"], text=True)
    command = parse([program.name, *subcommand], text)
    command.subcommands = [
        read(program, *subcommand, entry.names[0])
        for section in command.sections
        if section.title == "Subcommands"
        for entry in section.entries
    ]
    return command
