"""The tarball and the Debian packages, as a user meets them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from deploy.package import build, release
from tests.harness import ROOT


def output_of(*command, **options):
    return subprocess.check_output(
        [str(word) for word in command], text=True, **options
    )


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return release.prepare(ROOT, tmp_path_factory.mktemp("release") / "tree")


def test_the_tarball_serves_cmake_from_any_prefix(prepared, tmp_path):
    build.write_tarball(prepared, tmp_path)
    (tarball,) = tmp_path.glob("*.tar.gz")
    prefix = tmp_path / "any prefix"
    prefix.mkdir()
    output_of("tar", "-xf", tarball, "-C", prefix, "--strip-components=1")
    shutil.copy("tests/package/CMakeLists.txt", tmp_path)
    shutil.copy("client/cpp/examples/vector_add.cc", tmp_path)
    output_of("cmake", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    output_of("cmake", "--build", tmp_path)
    launch = (prefix / "bin/npusim", "--", prefix / "bin/npud", "--")
    design = prefix / "share/npud/designs/vector_add"
    assert "200.5" in output_of(*launch, tmp_path / "vector_add", design)
    version = output_of(
        "pkg-config", "--modversion", "./npud.pc", cwd=prefix / "lib/pkgconfig"
    )
    assert version.strip() == prepared.version


@pytest.mark.parametrize("script", ["container.sh", "pytest_npud.py"])
def test_scripts_can_be_run(prepared, script):
    assert (prepared.tree / "share/npud/ci" / script).stat().st_mode & 0o111 == 0o111


def test_the_python_package_has_the_releases_version(prepared):
    source = (prepared.tree / "lib/python3/dist-packages/npud/__init__.py").read_text()
    assert f'__version__ = "{prepared.version}"' in source


def test_man_pages_have_every_flag_and_its_description(prepared):
    pages = sorted(prepared.tree.glob("share/man/*/*"))
    assert {"npud.8", "npuctl-run.1", "npusim.1"} <= {page.name for page in pages}
    for page in pages:
        text = page.read_text().replace("\\-", "-")
        words = [page.stem] if shutil.which(page.stem) else page.stem.split("-", 1)
        usage = output_of(*words, "--help")
        for flag in re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", usage):
            assert re.search(rf"\\fB{flag}\\fR.*\n[^.\n]", text), (page.name, flag)


@pytest.mark.parametrize(
    "line, offers",
    [
        ("npuctl ru", "run"),
        ("npuctl run --rep", "--repeat"),
        ("npuctl status --rep", ""),
        ("npuctl exec --require n", "npu1 npu2"),
        ("npuctl exec -- make --re", ""),
        ("npud --conf", "--config"),
        ("npusim --dri", "--driver"),
    ],
)
def test_bash_completion(prepared, line, offers):
    name = line.split()[0]
    script = f"""source {prepared.tree}/share/bash-completion/completions/{name}
                 COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
                 _{name}; echo "${{COMPREPLY[@]}}" """
    assert output_of("bash", "-c", script).strip() == offers


def test_the_changelog_and_the_module_have_the_releases_version(prepared):
    assert f'version = "{prepared.version}"' in Path("MODULE.bazel").read_text()
    assert Path("debian/changelog").read_text().startswith(f"npud ({prepared.version})")


def test_each_file_goes_to_one_debian_package(prepared):
    owners = {path: [] for path in release.files(prepared.tree)}
    for rules in [*Path("debian").glob("*.install"), Path("debian/not-installed")]:
        for line in re.findall(r"(?m)^\w\S*", rules.read_text()):
            matches = list(prepared.tree.glob(line))
            assert matches or line.startswith("share/doc"), line
            for match in matches:
                for path in release.files(match) if match.is_dir() else [match]:
                    owners[path].append(rules.stem)
    assert {path: who for path, who in owners.items() if len(who) != 1} == {}
    by_name = {path.name: who[0] for path, who in owners.items()}
    expected = {
        "npud": ["npud.service", "npud.toml", "libnpud_gate.so", "npuctl.1"],
        "libnpud0": ["libnpud.so.0"],
        "libnpud-dev": ["libnpud.so", "npud.h", "npud.pc", "npudConfig.cmake"],
        "npusim": ["libnpusim.so", "final.xclbin", "npusim.1", "_npusim"],
        "npud-device-plugin": ["npud-device-plugin.service", "job.yaml"],
    }
    for package, names in expected.items():
        assert [by_name[name] for name in names] == [package] * len(names)
    assert "demo_direct" not in by_name
