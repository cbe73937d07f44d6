#!/usr/bin/env bash
# Moves Debian's XRT to where AMD's packages put theirs, then builds, packs and
# runs npud. It needs a mount namespace of its own. Usage: moved_xrt.sh WORK, where
# WORK holds packages/ and the clone npud/.
set -euo pipefail
readonly work=$1 packages=$1/packages xrt=/opt/xilinx/xrt
lib=lib/$(uname -m)-linux-gnu
cd "$work"

mkdir upper overlay tree
mount -t overlay overlay -o "lowerdir=/usr,upperdir=$work/upper,workdir=$work/overlay,userxattr" /usr
mount -t tmpfs tmpfs /opt
mkdir -p "$xrt/include" "$xrt/$lib"
mv /usr/include/xrt* "$xrt/include"
mv "/usr/$lib"/libxrt* "$xrt/$lib"
rm "/usr/$lib/pkgconfig/xrt.pc"

# Only npud is built again; the rest comes from the tarball.
tar -xf "$packages"/npud-*.tar.gz -C tree --strip-components=1
cd npud
# shellcheck disable=SC2086  # A list of flags.
bazel build $BAZEL_FLAGS //daemon:npud
cp -f bazel-bin/daemon/npud ../tree/bin/
rm -rf ../tree/libexec
python3 -B -m deploy.package.build ../tree "$xrt/$lib" ../repacked
dpkg-deb --field ../repacked/npud_*.deb Depends
dpkg-deb --extract ../repacked/npud_*.deb ../installed

export PATH=$work/installed/usr/bin:$work/tree/bin:$PATH
ldd "$(command -v npud)" | grep "=> $xrt/"
head -c 4096 /dev/urandom >in.bin
npusim -- npud -- npuctl run ../tree/share/npud/designs/copy --in 0=in.bin --expect 1=in.bin
