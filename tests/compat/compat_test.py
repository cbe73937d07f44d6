"""The released API may grow, but nothing in it may change or go."""

from pathlib import Path

import pytest

from tests.compat.interface import facts, proto_facts
from tests.harness import ROOT

RELEASED = set(Path("tests/compat/released.txt").read_text().splitlines())


def test_everything_released_is_still_there():
    assert {line.split()[0] for line in RELEASED} >= {"field", "rpc", "symbol"}
    broken = "\n".join(sorted(RELEASED - facts(ROOT)))
    assert not broken, f"released programs depend on these:\n{broken}"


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
