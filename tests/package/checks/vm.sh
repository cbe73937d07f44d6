#!/usr/bin/env bash
# Boots the images in the folder $1, with no network, and judges the console.
set -euo pipefail
cd "$1"

timeout --foreground 1800 qemu-system-x86_64 -accel tcg -smp 2 -m 3G \
  -nodefaults -nic none -display none -serial stdio -no-reboot \
  -kernel vmlinuz -initrd initrd.img \
  -drive file=root.img,if=virtio,format=raw,cache=unsafe \
  -drive file=payload.img,if=virtio,format=raw,cache=unsafe \
  -append 'root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.unit=vm_check.service systemd.mask=getty.target systemd.condition_needs_update=0 systemd.default_timeout_start_sec=600' \
  </dev/null | tee console.log
grep -q '^all steps passed' console.log
