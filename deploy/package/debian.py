"""Splits a release into Debian packages for this host's libraries."""

import email.utils
import gzip
import hashlib
import os
import re
import shutil
import subprocess
import zipfile
from fnmatch import fnmatch
from pathlib import Path

from deploy.package.release import SOURCE, Release, files, is_elf, write

DEBIAN = SOURCE / "deploy/debian"
MAINTAINER = "The npud authors <npud@npud.invalid>"

# The first match decides.
_OWNERS = {
    "npusim": ["*npusim*", "share/npud/designs/*"],
    "npud-device-plugin": ["*npud-device-plugin*", "share/npud/kubernetes/*"],
    "python3-npud": ["lib/python3/*"],
    "libnpud0": ["lib/libnpud.so.*"],
    "libnpud-dev": [
        "include/*",
        "lib/libnpud.so",
        "lib/cmake/*",
        "lib/pkgconfig/*",
        "*.proto",
    ],
    "npud": ["*"],
}


def _output(*words: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(words, text=True, cwd=cwd).strip()


def _owner(path: str) -> str:
    if path.startswith("share/doc/"):
        return "npud"
    return next(
        p for p, rules in _OWNERS.items() if any(fnmatch(path, r) for r in rules)
    )


def _place(source: Path, path: str, root: Path, triplet: str) -> None:
    """Puts one of the release's files where and how Debian wants it."""
    path = re.sub("^lib/(?=libnpud|cmake|pkgconfig)", f"lib/{triplet}/", path)
    path = path.replace("zsh/site-functions", "zsh/vendor-completions")
    target = root / (path if path.startswith("etc/") else "usr/" + path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if path.startswith("share/man/"):
        write(Path(f"{target}.gz"), gzip.compress(source.read_bytes(), mtime=0))
    elif target.suffix == ".pc":
        text = re.sub("^prefix=.*", "prefix=/usr", source.read_text())
        write(target, text.replace("${prefix}/lib", f"${{prefix}}/lib/{triplet}"))
    elif target.name != "LICENSE":
        shutil.copy2(source, target, follow_symlinks=False)


def lay_out(release: Release, folder: Path) -> list[Path]:
    """Returns each package's folder, which has its name."""
    triplet = _output("gcc", "-print-multiarch")
    for source in files(release.tree):
        path = str(source.relative_to(release.tree))
        _place(source, path, folder / _owner(path), triplet)
    return [folder / name for name in _OWNERS]


def _library_dependencies(root: Path, xrt: Path) -> list[str]:
    programs = list(filter(is_elf, files(root)))
    if not programs:
        return []
    # AMD's own XRT packages declare no shlibs.
    flags = [] if xrt.is_relative_to("/usr") else [f"-l{xrt}", "--ignore-missing-info"]
    if admin := os.environ.get("DPKG_ADMINDIR"):
        flags.append(f"--admindir={admin}")
    line = _output(
        "dpkg-shlibdeps",
        "-O",
        "--warnings=0",
        *flags,
        *programs,
        cwd=root.parent.parent,
    )
    return [line.partition("=")[2]]


def _xrt_packages(xrt: Path) -> list[str]:
    """What XRT loads at run time, which shlibs cannot see."""
    owners = set()
    for name in ("libxrt_core.so.2", "libxrt_driver_xdna.so.2"):
        query = ["dpkg-query", "--search", str((xrt / name).resolve())]
        found = subprocess.run(query, capture_output=True, text=True, check=False)
        owners |= set(re.findall(r"(?m)^([a-z0-9][\w.+-]+)[:,]", found.stdout))
    return sorted(owners)


def _add_control(root: Path, release: Release, arch: str, depends: list[str]) -> None:
    name, control = root.name, root / "DEBIAN"
    date = email.utils.formatdate(release.timestamp).replace("-0000", "+0000")
    changelog = f"npud ({release.version}) unstable; urgency=medium\n\n"
    changelog += f"  * Release {release.version}.\n\n -- {MAINTAINER}  {date}\n"
    doc = root / "usr/share/doc" / name
    write(doc / "changelog.gz", gzip.compress(changelog.encode(), mtime=0))
    write(doc / "copyright", (DEBIAN / "copyright").read_text())
    if (overrides := DEBIAN / "overrides" / name).exists():
        write(root / "usr/share/lintian/overrides" / name, overrides.read_text())

    shipped = [path for path in files(root) if not path.is_symlink()]
    sums = [
        f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n"
        for path in shipped
    ]
    write(control / "md5sums", "".join(sums))
    size = sum(path.stat().st_size // 1024 + 1 for path in shipped)
    header = f"Package: {name}\n" + ("" if name == "npud" else "Source: npud\n")
    header += f"Version: {release.version}\nArchitecture: {arch}\n"
    header += f"Maintainer: {MAINTAINER}\nInstalled-Size: {size}\nPriority: optional\n"
    for source in DEBIAN.glob(f"{name}.*"):
        text = source.read_text().replace("@VERSION@", release.version)
        if source.suffix == ".control":
            text = header + text.replace("@LIBRARIES@", ", ".join(depends))
        write(control / source.suffix[1:], text, 0o755 if text[:2] == "#!" else 0o644)


def build(release: Release, wheel: Path, xrt: Path, work: Path, output: Path) -> None:
    """`xrt` is the folder of XRT's libraries."""
    arch = _output("dpkg", "--print-architecture")
    # dpkg-shlibdeps insists on this file.
    write(work / "debian/control", "")
    roots = lay_out(release, work / "debian")
    # With its metadata, pytest finds the plug-in.
    site = work / "debian/python3-npud/usr/lib/python3/dist-packages"
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            if Path(member).name in ("METADATA", "entry_points.txt"):
                write(site / member, archive.read(member))
    for root in roots:
        name = root.name
        (root / "DEBIAN").mkdir()
        depends = _library_dependencies(root, xrt)
        if name == "npud":
            named = re.findall(r"[a-z][\w.+-]+", depends[0])
            depends += [p for p in _xrt_packages(xrt) if p not in named]
        _add_control(root, release, "all" if "python" in name else arch, depends)
        _output("dpkg-deb", "--root-owner-group", "-z3", "--build", root, output)
