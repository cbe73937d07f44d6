#!/usr/bin/env bash
# Runs in the driver check's guest root. Leaves the newest kernel of Debian's
# backports, and the newest 6.18, in /kernels/VERSION.
#
# The packages are only unpacked, because backports soon drops some of those
# that an older kernel depends on.
set -euo pipefail

newest=$(apt-cache show linux-image-amd64/trixie-backports |
  grep -oP '^Depends:.*linux-image-\K\S+-amd64' | sed -n 1p)
older=$({
  apt-cache pkgnames linux-image-6.18.
  ls /kernels 2>/dev/null || true
} | grep -oP '6\.18\.\d+\+deb13-amd64$' | sort --version-sort | tail -n 1) || true

# Usage: write_initrd VERSION
# Debian's own would spend half a minute probing an emulated machine.
write_initrd() {
  local module
  install -D /usr/bin/busybox initrd/busybox
  mkdir initrd/{dev,root}
  echo '#!/busybox sh' >initrd/init
  for module in $(modprobe --set-version "$1" --show-depends --all virtio_pci virtio_blk ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
    xz --decompress <"$module" >"initrd/${module##*/}.raw"
    echo "/busybox insmod /${module##*/}.raw" >>initrd/init
  done
  echo '/busybox mount -t devtmpfs none /dev
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /sbin/init' >>initrd/init
  chmod +x initrd/init
  (cd initrd && find . | cpio --create --format=newc --quiet)
}

for version in $newest $older; do
  [[ ! -d /kernels/$version ]] || continue
  cd "$(mktemp -d)"
  for part in image binary modules base; do
    [[ -z $(apt-cache pkgnames "linux-$part-$version") ]] || apt-get download "linux-$part-$version"
  done
  for package in *.deb; do dpkg-deb --extract "$package" tree; done
  rm -rf "/usr/lib/modules/$version"
  mkdir -p /usr/lib/modules /kernels kernel
  cp "$(find tree -type f -name 'vmlinuz*')" kernel/vmlinuz
  mv "tree/usr/lib/modules/$version" /usr/lib/modules
  depmod "$version"
  write_initrd "$version" >kernel/initrd.img
  chmod -R a+rX kernel
  mv kernel "/kernels/$version"
  rm -rf "$PWD"
done

for folder in /kernels/*; do
  version=${folder##*/}
  [[ $version == "$newest" || $version == "$older" ]] || rm -rf "$folder" "/usr/lib/modules/$version"
done

# The driver loads this file, and the stand-in firmware never reads it.
for part in 1502_00 17f0_10; do
  mkdir -p "/usr/lib/firmware/amdnpu/$part"
  echo stand-in >"/usr/lib/firmware/amdnpu/$part/npu.sbin"
done
