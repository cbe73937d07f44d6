"""What programs compile in from the headers: layouts, constants and C prototypes."""

import re
import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")


def _attribute(entry, name):
    found = entry.attributes.get(f"DW_AT_{name}")
    value = found.value if found else None
    return value.decode() if isinstance(value, bytes) else value


def _type(entry):
    """Its name; for a template, without the arguments, whose spelling varies."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if name := _attribute(kind, "name"):
        return name.partition("<")[0]
    return f"{kind.tag.removeprefix('DW_TAG_').removesuffix('_type')} {_type(kind)}"


def _facts(parent, scope):
    for entry in parent.iter_children():
        name = _attribute(entry, "name") or ""
        ours = bool(scope) or name.lower().startswith("npud")
        if entry.tag == "DW_TAG_enumeration_type":
            for value in entry.iter_children():
                label = _attribute(value, "name")
                if ours or label.startswith("NPUD_"):
                    owner = f"{scope}{name}::" if name else scope
                    number = _attribute(value, "const_value")
                    yield f"constant {owner}{label} = {number}"
        elif not ours or _attribute(entry, "declaration"):
            continue
        elif entry.tag == "DW_TAG_namespace":
            yield from _facts(entry, f"{scope}{name}::")
        # What is left of `reserved` shrinks with each new field.
        elif entry.tag in RECORDS and not name.startswith("StillReserved<"):
            # The C API's structs that state their own size may grow.
            members = {_attribute(child, "name") for child in entry.iter_children()}
            if "struct_size" not in members:
                yield f"size {scope}{name} = {_attribute(entry, 'byte_size')}"
            yield from _facts(entry, f"{scope}{name}::")
        # New fields come out of `reserved`, which then moves.
        elif entry.tag == "DW_TAG_member" and name != "reserved":
            offset = _attribute(entry, "data_member_location")
            yield f"member {scope}{name} at {offset}: {_type(entry)}"


def layout_facts(*headers):
    with tempfile.NamedTemporaryFile() as output:
        command = ["g++", "-c", "-g", "-fno-eliminate-unused-debug-types", "-xc++"]
        command += ["-femit-class-debug-always", "-o", output.name, "-"]
        for header in headers:
            command += ["-I", header.parents[1], "-include", header]
        subprocess.run(command, input=b"", check=True)
        for unit in ELFFile(output).get_dwarf_info().iter_CUs():
            yield from _facts(unit.get_top_DIE(), "")


def c_facts(header):
    with tempfile.NamedTemporaryFile() as output:
        check = ["gcc", "-xc", "-fsyntax-only", "-aux-info", output.name, header]
        subprocess.run(check, check=True)
        prototypes = Path(output.name).read_text()
    for prototype in re.findall(r"extern (.*\bnpud_\w+ \(.*);", prototypes):
        yield f"prototype {prototype}"
    macros = subprocess.check_output(["gcc", "-xc", "-dM", "-E", header], text=True)
    for name, value in re.findall(r"#define (NPUD_\w+) (.+)", macros):
        if not name.endswith("_VERSION"):
            yield f"constant {name} = {value}"
