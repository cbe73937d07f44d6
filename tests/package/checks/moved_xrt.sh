#!/usr/bin/env bash
# Moves Debian's XRT to where AMD's packages put theirs, then builds, packs and
# runs npud. It needs a mount namespace of its own. Usage: moved_xrt.sh WORK, where
# WORK holds the clone npud/.
set -euo pipefail
readonly work=$1 xrt=/opt/xilinx/xrt
lib=lib/$(uname -m)-linux-gnu
cd "$work"

mkdir upper overlay
mount -t overlay overlay -o "lowerdir=/usr,upperdir=$work/upper,workdir=$work/overlay,userxattr" /usr
mount -t tmpfs tmpfs /opt
mkdir -p "$xrt/include" "$xrt/$lib"
mv /usr/include/xrt* "$xrt/include"
mv "/usr/$lib"/libxrt* "$xrt/$lib"
rm "/usr/$lib/pkgconfig/xrt.pc"

# To tools/dev, this is a host with its own XRT, and with its Bazel in place.
unset NPUD_DEV_INSIDE
export XDG_CACHE_HOME=$work/cache
install -D bin/bazel "cache/npud/bin/bazel-$(<npud/.bazelversion)"
echo "build $BAZEL_FLAGS" >npud/user.bazelrc
npud/tools/dev package
[[ ! -e cache/npud/root ]]
for package in npud/out/packages/*.deb; do dpkg-deb --extract "$package" installed; done
dpkg-deb --field npud/out/packages/npud_*.deb Depends

export PATH=$work/installed/usr/bin:$PATH
readonly design=installed/usr/share/npud/designs/copy
ldd "$(command -v npud)" | grep "=> $xrt/"
head -c 4096 /dev/urandom >in.bin
npusim -- npud -- npuctl run "$design" --in 0=in.bin --expect 1=in.bin
npusim -- npud -- npuctl doctor | tee doctor.txt
grep -q "plugin *$xrt/" doctor.txt
