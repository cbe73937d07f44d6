"""Makes the wheel and the tarball.

usage: python3 -m deploy.package.build INSTALL_TREE OUTPUT
"""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from deploy.package.release import SOURCE, Release, prepare


def write_tarball(release: Release, output: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mtime = release.timestamp
        return member

    name = f"npud-{release.version}-linux-{platform.machine()}"
    with tarfile.open(output / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(release.tree, name, filter=anonymous)


def write_wheel(work: Path, output: Path) -> None:
    # From a copy, because setuptools litters the source.
    source = shutil.copytree(SOURCE / "client/python", work / "python")
    shutil.copy(SOURCE / "LICENSE", source)
    build = ["build", "--wheel", "--no-isolation", "--outdir", str(output)]
    subprocess.check_output([sys.executable, "-m", *build, str(source)], cwd=output)


def main(built: Path, output: Path) -> None:
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        release = prepare(built, Path(work, "tree"))
        write_tarball(release, output)
        write_wheel(Path(work), output)


if __name__ == "__main__":
    main(*(Path(word).absolute() for word in sys.argv[1:]))
