#!/usr/bin/env bash
# A private machine: namespaces and cgroups of its own, on an overlay of a Debian
# root. It has no way to the host's network.
# Usage: machine.sh ROOT HOSTNAME covered|uncovered [HOST_FOLDER:FOLDER...]
#
# It prints its own folder and then "ready", and lasts until standard input ends.
# So it is cleared away however its caller dies. "covered" makes the kernel's
# machine-wide settings read-only, but then no user namespace can mount /proc.
set -euo pipefail

# Prints each hierarchy's mount point, type and options, and this process's cgroup.
hierarchies() {
  local controllers path point type options
  while IFS=: read -r _ controllers path; do
    type=cgroup options=$controllers
    [[ -n $controllers ]] || type=cgroup2 options=rw
    point=$(findmnt --noheadings --first-only --types "$type" --options "$options" --output TARGET) ||
      continue
    echo "$point $type $options $path"
  done </proc/self/cgroup
}

make_cgroups() {
  local point path group file
  hierarchies >"$folder/hierarchies"
  while read -r point _ _ path; do
    group=$point${path%/}/${folder##*/}
    echo "$group" >>"$folder/cgroups"
    mkdir "$group"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $group/$file ]] || cat "$group/../$file" >"$group/$file"
    done
  done <"$folder/hierarchies"
}

clear_away() {
  local status=$? group
  while read -r group; do
    # The kernel takes a moment to let go of the last processes.
    for _ in {1..100}; do
      [[ -d $group ]] || break
      find "$group" -depth -type d -delete 2>/dev/null || sleep 0.1
    done
    [[ ! -d $group ]] || status=1
  done <"$folder/cgroups"
  rm -rf --one-file-system "$folder"
  exit "$status"
}

mount_kernel_files() {
  local point type options name
  mount -t proc proc proc
  mount -t sysfs -o ro sysfs sys
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while read -r point type options _; do
    mkdir ".$point"
    mount -t "$type" -o "$options" "$type" ".$point"
  done <"$folder/hierarchies"
  mount -t tmpfs -o mode=755 tmpfs run
  mount -t tmpfs -o mode=755 tmpfs dev
  for name in null:3 zero:5 full:7 random:8 urandom:9; do
    mknod -m 666 "dev/${name%:*}" c 1 "${name#*:}"
  done
  mknod -m 666 dev/tty c 5 0
  mkdir -m 1777 dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  ln -s /proc/self/fd dev/fd
  for name in stdin:0 stdout:1 stderr:2; do ln -s "fd/${name#*:}" "dev/${name%:*}"; done
  ln -s null dev/kmsg
}

# The kubelet stops unless it reads these values, or can write them.
cover_settings() {
  local setting
  mount --bind proc/sys proc/sys
  mount --bind proc/sys/net proc/sys/net
  mount -o remount,bind,ro proc/sys
  for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    echo "${setting#*=}" >"$folder/${setting//\//.}"
    mount --bind "$folder/${setting//\//.}" "proc/sys/${setting%=*}"
  done
}

# Runs as the machine's first process.
boot() {
  local root=$1 name=$2 cover=$3 path share
  cd "$folder"
  mkdir upper work root
  mount -t overlay -o "lowerdir=$root,upperdir=$folder/upper,workdir=$folder/work" overlay root
  cd root
  mount_kernel_files
  [[ $cover == uncovered ]] || cover_settings
  # The engines' own overlays cannot be on an overlay.
  for path in var/lib/{containers,containerd,docker,kubelet} home; do
    mkdir -p "$folder/plain/$path" "$path"
    mount --bind "$folder/plain/$path" "$path"
  done
  for share in "${@:4}"; do
    mkdir -p ".${share##*:}"
    mount --bind -o ro "${share%:*}" ".${share##*:}"
  done
  hostname "$name"
  echo "127.0.0.1 localhost" >etc/hosts
  : >etc/resolv.conf
  pivot_root . mnt
  hash -r
  cd /
  umount --lazy /mnt
  mount --make-rshared /
  ip link set lo up
  echo ready
  exec catatonit -- cat
}

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022
if [[ $1 == --boot ]]; then
  folder=$2
  boot "${@:3}"
fi

folder=$(mktemp -d -t npud-machine.XXXXXX)
: >"$folder/cgroups"
trap clear_away EXIT
make_cgroups
echo "$folder"
(
  while read -r group; do echo "$BASHPID" >"$group/cgroup.procs"; done <"$folder/cgroups"
  echo "$BASHPID" >"$folder/unshare.pid"
  exec unshare --mount --pid --fork --kill-child --cgroup --uts --ipc --net \
    "$0" --boot "$folder" "$@"
)
