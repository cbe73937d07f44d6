"""Lists what users' programs may depend on, one fact a line.

usage: python3 -m tests.compat.interface INSTALL_TREE
"""

import importlib
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from deploy.package import help_text
from tests.compat.layouts import c_facts, layout_facts
from tests.compat.signatures import python_facts

# npud's flags are also the keys of its configuration file.
PROGRAMS = ("npud", "npuctl", "npusim")


ABSEIL = r"(?:lts_|debian)\w+"


def abseil_here():
    system = platform.freedesktop_os_release()
    return f"abseil on {system['ID']} {system.get('VERSION_ID', 'rolling')}: "


def binding_here(released):
    """Leaves out what was promised for other systems."""
    here = abseil_here()
    return {f for f in released if not f.startswith("abseil ") or f.startswith(here)}


def _types(scope, messages, enums):
    for enum in enums:
        for value in enum.value:
            yield f"enum {scope}.{enum.name} {value.name} = {value.number}"
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name}"
        for field in message.field:
            kind = (
                field.type_name
                or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            )
            if field.label == field.LABEL_REPEATED:
                kind = f"repeated {kind}"
            if field.HasField("oneof_index"):
                kind += f" in {message.oneof_decl[field.oneof_index].name}"
            yield f"field {name}.{field.name} = {field.number}: {kind}"
        yield from _types(name, message.nested_type, message.enum_type)


def proto_facts(folder):
    with tempfile.NamedTemporaryFile() as output:
        names = sorted(f"{folder.name}/{path.name}" for path in folder.glob("*.proto"))
        subprocess.check_call(["protoc", "-o", output.name, *names], cwd=folder.parent)
        files = FileDescriptorSet.FromString(output.read()).file
    for file in files:
        yield f"file {file.name}"
        yield from _types(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for rpc in service.method:
                request = "stream " * rpc.client_streaming + rpc.input_type
                response = "stream " * rpc.server_streaming + rpc.output_type
                name = f"{file.package}.{service.name}.{rpc.name}"
                yield f"rpc {name}({request}) {response}"


def symbol_facts(library):
    command = ["nm", "--dynamic", "--demangle", "--defined-only", library]
    listing = subprocess.check_output(command, text=True)
    # Weak symbols are inline functions, which come and go with optimization.
    for symbol in re.findall(r"(?m)^\w+ [TDBR] (.*)", listing):
        yield "symbol " + re.sub(rf"absl::{ABSEIL}::", "absl::", symbol)
    # Abseil's types cross the C++ interface, and their namespace names their ABI.
    # Each system has its own, so it is a fact of its own.
    for namespace in re.findall(rf"absl::({ABSEIL})::", listing):
        yield f"{abseil_here()}{namespace}"


def command_facts(command):
    name = " ".join(command.words)
    yield f"command {name}"
    for flag in command.flags:
        yield from (f"flag {name} {spelling}" for spelling in flag.names)
    for subcommand in command.subcommands:
        yield from command_facts(subcommand)


def facts(tree):
    sys.path.insert(0, str(tree / "lib/python3/dist-packages"))
    programs = [help_text.read(tree / "bin" / name) for name in PROGRAMS]
    return {
        *(fact for program in programs for fact in command_facts(program)),
        *layout_facts(tree / "include/npud/npud.h", tree / "include/npud/npud_c.h"),
        *c_facts(tree / "include/npud/npud_c.h"),
        *python_facts(importlib.import_module("npud")),
        *proto_facts(tree / "share/npud/proto"),
        *symbol_facts(tree / "lib/libnpud.so.0"),
    }


if __name__ == "__main__":
    print(*sorted(facts(Path(sys.argv[1]))), sep="\n")
