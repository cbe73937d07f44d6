"""The released API may grow, but nothing in it may change or go."""

import subprocess
from pathlib import Path
from types import ModuleType

import pytest

from tests.compat.interface import abseil_here, binding_here, facts, proto_facts
from tests.compat.layouts import c_facts, layout_facts
from tests.compat.signatures import python_facts
from tests.harness import ROOT

RELEASED = set(Path("tests/compat/released.txt").read_text().splitlines())


def test_everything_released_is_still_there():
    kinds = {line.split()[0] for line in RELEASED}
    assert kinds >= {"field", "rpc", "symbol", "flag", "member", "constant", "python"}
    assert "abseil" in kinds
    broken = "\n".join(sorted(binding_here(RELEASED) - facts(ROOT)))
    assert not broken, f"released programs depend on these:\n{broken}"


def test_another_abseil_breaks_only_its_own_systems_programs():
    now = facts(ROOT)
    assert any(fact.startswith(abseil_here()) for fact in now)
    assert binding_here({abseil_here() + "lts_19990101"}) - now
    assert not binding_here({"abseil on another 1: lts_19990101"})


def test_a_released_profile_is_read():
    flags = ["--driver", "oot", "--profile", "tests/compat/first_release.profile"]
    show = ["cat", "/sys/module/amdxdna/parameters/context_limit"]
    assert int(subprocess.check_output(["npusim", *flags, "--", *show])) == 9


SAMPLE = """syntax = "proto3"; package p;
message M { uint32 a = 1; oneof o { string b = 2; } enum E { X = 0; Y = 1; } }
service S { rpc R(M) returns (M); }"""


@pytest.mark.parametrize(
    "old, new, breaks",
    [
        ("uint32 a = 1;", "uint32 a = 1; bytes c = 3;", False),
        ("Y = 1;", "Y = 1; Z = 2;", False),
        ("(M); }", "(M); rpc Q(M) returns (M); }", False),
        ("uint32 a = 1;", "", True),
        ("a = 1", "a = 4", True),
        ("a = 1", "c = 1", True),
        ("uint32", "sint32", True),
        ("uint32", "repeated uint32", True),
        ("oneof o { string b = 2; }", "string b = 2;", True),
        ("Y = 1", "Y = 2", True),
        ("returns (M)", "returns (stream M)", True),
        ("package p", "package q", True),
    ],
)
def test_what_counts_as_breaking(tmp_path, old, new, breaks):
    def facts_of(text):
        (tmp_path / "sample.proto").write_text(text)
        return set(proto_facts(tmp_path))

    assert bool(facts_of(SAMPLE) - facts_of(SAMPLE.replace(old, new))) == breaks


HEADER = """namespace npud { enum class E { kX, kY };
struct S { int a; long b; long reserved[2]; }; }
struct npud_c { unsigned struct_size; int c; }; enum { NPUD_ONE = 1 };"""


@pytest.mark.parametrize(
    "old, new, breaks",
    [
        ("long reserved[2]", "long d; long reserved[1]", False),
        ("int c;", "int c; int e;", False),
        ("kY", "kY, kZ", False),
        ("long reserved[2]", "long d; long reserved[2]", True),
        ("int a; long b;", "long b; int a;", True),
        ("int c;", "int e; int c;", True),
        ("kX, kY", "kX, kZ, kY", True),
        ("int a;", "float a;", True),
        ("= 1", "= 2", True),
    ],
)
def test_what_breaks_a_layout(tmp_path, old, new, breaks):
    def facts_of(text):
        (tmp_path / "sample.h").write_text(text)
        return set(layout_facts(tmp_path / "sample.h"))

    assert bool(facts_of(HEADER) - facts_of(HEADER.replace(old, new))) == breaks


C_HEADER = """#define NPUD_C_API_VERSION 1
#define NPUD_FOREVER (-1)
int npud_f(int a, const char* b);"""


@pytest.mark.parametrize(
    "old, new, breaks",
    [
        ("VERSION 1", "VERSION 2", False),
        ("int a", "int renamed", False),
        ("(-1)", "0", True),
        ("int a", "long a", True),
        ("int npud_f", "void npud_f", True),
    ],
)
def test_what_breaks_a_c_caller(tmp_path, old, new, breaks):
    def facts_of(text):
        (tmp_path / "sample.h").write_text(text)
        return set(c_facts(tmp_path / "sample.h"))

    assert bool(facts_of(C_HEADER) - facts_of(C_HEADER.replace(old, new))) == breaks


PACKAGE = """__all__ = ["C", "E"]
class E(ValueError): pass
class C:
    def f(self, a, b=1, *, c=2): pass
    def _g(self): pass
"""


@pytest.mark.parametrize(
    "old, new, breaks",
    [
        ("b=1,", "b=1, d=3,", False),
        ("_g", "_h", False),
        ("a, b=1", "a, d=3, b=1", True),
        ("b=1", "b", True),
        ("c=2", "c=2, d", True),
        ("c=2", "d=2", True),
        ("def f", "def h", True),
        ("ValueError", "Exception", True),
    ],
)
def test_what_breaks_a_python_caller(old, new, breaks):
    def facts_of(text):
        package = ModuleType("p")
        exec(text, vars(package))
        return set(python_facts(package))

    assert bool(facts_of(PACKAGE) - facts_of(PACKAGE.replace(old, new))) == breaks
