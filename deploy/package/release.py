"""The files that every kind of package starts from.

usage: python3 -m deploy.package.release INSTALL_TREE FOLDER
"""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from deploy.package import completion, help_text, man_pages

SOURCE = Path(__file__).parents[2]

# These serve `tools/dev demo` and `tools/dev bench`.
_NOT_SHIPPED = shutil.ignore_patterns("demo_*", "bench_*", "__pycache__")


@dataclass(frozen=True)
class Release:
    tree: Path
    version: str
    timestamp: int


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def is_elf(path: Path) -> bool:
    """Whether it is a program or library of the host, unlike a design."""
    if path.is_symlink() or "designs" in path.parts:
        return False
    return _starts_with(path, b"\x7fELF")


def _add_manual(release: Release) -> None:
    share = release.tree / "share"
    date = time.strftime("%Y-%m-%d", time.gmtime(release.timestamp))
    for name in man_pages.SECTIONS:
        command = help_text.read(release.tree / "bin" / name)
        for path, text in man_pages.pages(command, release.version, date):
            write(share / "man" / path, text)
        write(share / "bash-completion/completions" / name, completion.bash(command))
        write(share / f"zsh/site-functions/_{name}", completion.zsh(command))
    docs = [*SOURCE.glob("README.md"), SOURCE / "LICENSE", *files(SOURCE / "docs")]
    for page in (path for path in docs if path.stem != "BUILD"):
        write(share / "doc/npud" / page.relative_to(SOURCE), page.read_bytes())


def prepare(built: Path, tree: Path) -> Release:
    """Copies the install tree `built`, strips it and adds the manual."""
    shutil.copytree(built, tree, ignore=_NOT_SHIPPED, dirs_exist_ok=True)
    for path in [tree, *tree.rglob("*")]:
        runs = path.parent.name == "bin" or "libexec" in path.relative_to(tree).parts
        runs = runs or path.is_dir() or _starts_with(path, b"#!")
        path.chmod(0o755 if runs else 0o644)
    (tree / "lib/libnpud.so").unlink()
    (tree / "lib/libnpud.so").symlink_to("libnpud.so.0")
    strip = ["strip", "--strip-unneeded", "--remove-section=.comment"]
    subprocess.check_call([*strip, *filter(is_elf, files(tree))])
    version = subprocess.check_output([tree / "bin/npud", "--version"], text=True)
    timestamp = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    release = Release(tree, version.split()[1], timestamp)
    _add_manual(release)
    return release


if __name__ == "__main__":
    prepare(*(Path(word).absolute() for word in sys.argv[1:]))
