"""The C API as a C program meets it, and its promises to other versions."""

import ctypes
import re
import subprocess
from ctypes import byref, c_void_p

import npud
import pytest
from npud import _abi, _errors
from npud._library import library

from tests.harness import DESIGNS, ROOT, Machine

HEADER = (ROOT / "include/npud/npud_c.h").read_text()
INVALID_ARGUMENT, UNSUPPORTED, UNAVAILABLE = 3, 12, 14


@pytest.fixture(scope="module")
def machine():
    with Machine(create_ms=0) as machine:
        yield machine.start_npud()


def compile_c(source, *flags):
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["gcc", *strict, f"-I{ROOT}/include", source, *flags], check=True)


def test_the_example_needs_only_c99_and_the_library(machine, tmp_path):
    program = tmp_path / "vector_add"
    link = [f"-L{ROOT}/lib", f"-Wl,-rpath,{ROOT}/lib", "-lnpud"]
    compile_c("client/c/examples/vector_add.c", "-o", program, *link)
    result = machine.run(program, DESIGNS / "vector_add", on_device=False)
    assert result.stdout == "sum[100] = 100.5 (simulated)\n"
    assert "/no/such" in machine.run(program, "/no/such", expect=1).stderr


def test_the_python_declarations_match_the_header(tmp_path):
    def c_name(name):
        return "npud" + re.sub("([A-Z])", r"_\1", name).lower()

    facts = []
    for name, value in vars(_abi).items():
        if isinstance(value, type) and value.__module__ == _abi.__name__:
            if value is _abi.Sized:
                continue
            facts.append(f"sizeof({c_name(name)}) == {ctypes.sizeof(value)}")
            for field, _ in value._fields_:
                offset = getattr(value, field).offset
                facts.append(f"offsetof({c_name(name)}, {field}) == {offset}")
        elif isinstance(value, int) and name != "RESULT_SIZE":
            facts.append(f"NPUD_{name} == {value}")
    for code, error in _errors.BY_CODE.items():
        facts.append(f"{c_name(error.__name__).upper()} == {code}")
    for prefix, names in {
        "ACCESS": _abi.ACCESSES,
        "STATE": _abi.STATES,
        "CONTEXT_USE": _abi.CONTEXT_USES,
        "BLAME": _abi.BLAMES,
    }.items():
        facts += [f"NPUD_{prefix}_{n.upper()} == {value}" for value, n in names.items()]
    assert len(facts) > 100
    source = tmp_path / "facts.c"
    lines = [f"typedef char f{n}[{fact} ? 1 : -1];\n" for n, fact in enumerate(facts)]
    source.write_text("#include <npud/npud_c.h>\n" + "".join(lines))
    compile_c(source, "-fsyntax-only")


def test_every_function_is_exported_and_survives_nulls(monkeypatch):
    monkeypatch.setenv("NPUD_SOCKET", "/no/such.sock")
    declared = re.findall(r"^(\w[\w *]*) (npud_\w+)\(([^)]*)\);", HEADER, re.MULTILINE)
    assert {name for _, name, _ in declared} >= set(_abi.FUNCTIONS)
    bare = ctypes.CDLL(str(ROOT / "lib/libnpud.so.0"))
    for result, name, parameters in declared:
        count = parameters.count(",") + 1
        code = getattr(bare, name)(*[None] * count)
        if result == "npud_code":
            assert code == INVALID_ARGUMENT, name
            assert b"must not be null" in library().npud_last_error()
        if parameters != "void":
            assert len(_abi.FUNCTIONS[name]) == 1 + count, name


def test_the_versions_agree():
    library().npud_version.restype = ctypes.c_char_p
    assert library().npud_version().decode() == npud.__version__


def longer(base):
    """The struct as a later header would declare it."""
    return type("Longer", (base,), {"_fields_": [("later", ctypes.c_uint64)]})


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, 0),
        ({"later": 1}, UNSUPPORTED),
        ({"flags": 1 << 40}, UNSUPPORTED),
        ({"struct_size": 0}, INVALID_ARGUMENT),
        ({"struct_size": 1 << 40}, INVALID_ARGUMENT),
    ],
)
def test_a_later_struct_is_accepted_unless_it_asks_for_more(machine, fields, code):
    options, client = longer(_abi.ClientOptions)(), c_void_p()
    for name, value in {"socket": bytes(machine.socket), **fields}.items():
        setattr(options, name, value)
    assert library().npud_connect(byref(options), byref(client)) == code
    assert bool(client) == (code == 0)
    library().npud_client_free(client)


def test_later_arrays_and_results_work_and_objects_are_freed_in_any_order(machine):
    c = library()
    client, kernel, buffer, job = (c_void_p() for _ in range(4))
    options = _abi.ClientOptions(socket=bytes(machine.socket))
    assert c.npud_connect(byref(options), byref(client)) == 0
    assert c.npud_load(client, bytes(DESIGNS / "add_7"), None, None, byref(kernel)) == 0
    assert c.npud_allocate(client, 8192, byref(buffer)) == 0
    argument = longer(_abi.Argument)
    arguments = (argument * 2)(
        argument(buffer=buffer, size=4096), argument(buffer=buffer, offset=4096)
    )
    step = _abi.Step(
        kernel=kernel, arguments=ctypes.addressof(arguments), argument_count=2
    )
    assert c.npud_job_create(byref(step), 1, None, byref(job)) == 0
    c.npud_kernel_free(kernel)

    result = longer(_abi.Result)(_abi.RESULT_SIZE + 8, later=99)
    assert c.npud_job_run(job, 2**63 - 1, byref(result), byref(c_void_p())) == 0
    assert (result.struct_size, result.state, result.later) == (_abi.RESULT_SIZE, 1, 99)

    c.npud_client_free(client)
    assert c.npud_job_run(job, -1, None, None) == UNAVAILABLE
    c.npud_job_free(job)
    assert ctypes.c_int32.from_address(c.npud_buffer_data(buffer) + 4096).value == 7
    c.npud_buffer_free(buffer)
