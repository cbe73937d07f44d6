# shellcheck shell=bash
# shellcheck disable=SC2154  # command_check sets $work.
# The checks that boot a virtual machine. Each keeps its guest's Debian root in
# the cache, and makes disks from it in $work.

# Debian 13's own QEMU predates vfio-user.
need_qemu() {
  in_build_environment qemu-system-x86_64 -device help 2>/dev/null |
    grep vfio-user-pci >/dev/null ||
    install_tools {qemu-system-{x86,common,data},seabios}/trixie-backports
}

# Usage: satisfy_packages GUEST [DEPENDENCY...]
# The guest has no network, so it gets what npud's packages need beforehand.
satisfy_packages() {
  local package depends=()
  for package in "$TOP"/out/packages/{npud,npusim,libnpud0}_*.deb; do
    depends+=("$(dpkg-deb --field "$package" Depends)")
  done
  apt_in "$1" satisfy --target-release trixie-backports "${depends[@]}" "${@:2}"
}

# Usage: make_disks GUEST
# Makes root.img, and payload.img from the folder payload and npud's packages.
make_disks() {
  as_root cp "$CHECKS/vm_check.service" "$1/etc/systemd/system/"
  as_root mke2fs -q -t ext4 -d "$1" "$work/root.img" 4G
  as_root chown "$EUID" "$work/root.img"
  cp "$TOP"/out/packages/*.deb "$work/payload"
  mke2fs -q -t ext4 -d "$work/payload" "$work/payload.img" 1G
}

# Builds the packages of the commit that tests/compat/last_release names, once.
need_released_packages() {
  RELEASED=$CACHE/release-$(<"$TOP/tests/compat/last_release")
  [[ ! -d $RELEASED ]] || return 0
  say "building the last release's packages (once; several minutes)"
  git clone --quiet "$TOP" "$work/release"
  git -C "$work/release" checkout --quiet "${RELEASED##*-}"
  # From its own folder, since Python looks for modules there first.
  (
    cd "$work/release" || exit
    quietly in_build_environment tools/dev package
    quietly in_build_environment tools/dev bazel clean --expunge
  )
  mv "$work/release/out/packages" "$RELEASED"
}

check_vm() {
  local guest=$CACHE/vm
  need_packages
  need_released_packages
  need_qemu
  [[ -d $guest ]] ||
    create_root "$guest" --include=systemd-sysv,udev,dbus,kmod,linux-image-cloud-amd64,jq,procps
  satisfy_packages "$guest" "$(dpkg-deb --field "$RELEASED"/npud_*.deb Depends)" \
    "$(dpkg-deb --field "$RELEASED"/libnpud0_*.deb Depends)"
  as_root cat "$guest/vmlinuz" >"$work/vmlinuz"
  as_root cat "$guest/initrd.img" >"$work/initrd.img"
  install -D "$CHECKS/vm_guest.sh" "$work/payload/guest.sh"
  cp -R "$RELEASED" "$work/payload/released"
  make_disks "$guest"
  in_build_environment "$CHECKS/vm.sh" "$work"
}

prepare_driver_guest() {
  local guest=$1
  [[ -d $guest ]] || create_root "$guest" \
    --include=systemd-sysv,udev,dbus,kmod,procps,busybox-static,cpio,xz-utils \
    --include=python3-pytest,python3-numpy,python3-grpcio,python3-protobuf,protobuf-compiler
  satisfy_packages "$guest" python3-xrt
  script_in "$guest" "$(<"$TOP/tests/driver/install_kernels.sh")"
}

check_driver() {
  local guest=$CACHE/driver
  need_qemu
  "$TOP/tools/dev" package >/dev/null
  "$TOP/tools/dev" bazel build //tests/driver:guest //tools/firmware
  prepare_driver_guest "$guest"
  cp -R "$guest/kernels" "$work"
  compgen -G "$work/kernels/6.18.*" >/dev/null ||
    say "Debian no longer offers Linux 6.18, so that goes unchecked"
  cp -RL "$TOP/bazel-bin/tests/driver/guest.runfiles/npud" "$work/payload"
  install "$TOP/tests/driver/guest.sh" "$work/payload"
  make_disks "$guest"
  in_build_environment python3 -B "$TOP/tests/driver/boot.py" \
    "$TOP/bazel-bin/tools/firmware/firmware" "$work" "$@"
}
