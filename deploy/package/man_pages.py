"""Writes man pages from --help."""

import itertools
from collections.abc import Iterator

from deploy.package.help_text import Command, Section

SECTIONS = {"npud": 8, "npuctl": 1, "npusim": 1, "npud-device-plugin": 8}


def _escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = "".join(c if c.isascii() else f"\\[u{ord(c):04X}]" for c in text)
    return r"\&" + text if text.startswith(".") else text


def _body(section: Section) -> Iterator[str]:
    for entry in section.entries:
        names = ", ".join(rf"\fB{_escape(name)}\fR" for name in entry.names)
        value = "|".join(entry.choices) or entry.value
        takes_value = value and entry.names[0].startswith("-")
        yield ".TP"
        yield names + (rf" \fI{_escape(value)}\fR" if takes_value else "")
        yield _escape(entry.description)
    for indented, group in itertools.groupby(section.lines, lambda s: s[:1] == " "):
        lines = [_escape(line) or ".PP" for line in group]
        yield from [".nf", *lines, ".fi"] if indented else lines


def _page(command: Command, version: str, date: str) -> Iterator[str]:
    program, name = command.words[0], "-".join(command.words)
    yield f'.TH {name.upper()} {SECTIONS[program]} {date} "npud {version}"'
    yield from (".nh", ".ad l", ".SH NAME")
    yield rf"{_escape(name)} \- {_escape(command.summary.rstrip('.'))}"
    yield from (".SH SYNOPSIS", _escape(command.usage))
    notes = [section for section in command.sections if section.title == "Notes"]
    if notes:
        yield ".SH DESCRIPTION"
    for section in notes:
        yield from (".PP", *_body(section))
    for section in command.sections:
        if section not in notes:
            yield from (f".SH {_escape(section.title.upper())}", *_body(section))
    related = ["-".join(sub.words) for sub in command.subcommands]
    related += [other for other in SECTIONS if other != name]
    yield ".SH SEE ALSO"
    yield ", ".join(rf"\fB{_escape(o)}\fR({SECTIONS.get(o, 1)})" for o in related)
    yield from (".PP", r"The full manual is in \fIshare/doc/npud\fR.")


def pages(command: Command, version: str, date: str) -> Iterator[tuple[str, str]]:
    """Each page's path below share/man, and its text."""
    number = SECTIONS[command.words[0]]
    path = f"man{number}/{'-'.join(command.words)}.{number}"
    yield path, "\n".join(_page(command, version, date)) + "\n"
    for subcommand in command.subcommands:
        yield from pages(subcommand, version, date)
