#!/usr/bin/env bash
# Runs on a machine, and leaves NAME.tar for each image in the current folder.
set -euo pipefail

# Usage: add IMAGE FILE...
# Copies programs or libraries, with all that they link.
add() {
  local file
  mkdir -p "$1"/{usr/{bin,lib,lib64},etc,tmp}
  ln -sfn -t "$1" usr/{bin,lib,lib64}
  for file in "${@:2}"; do
    echo "$file"
    ldd "$file" 2>/dev/null | grep -o '/[^ ]*' || true
  done | sed 's,^/lib,/usr/lib,' | sort -u | xargs cp --dereference --parents -t "$1"
}

# Usage: pack IMAGE [PODMAN_IMPORT_FLAG...]
pack() {
  tar -C "$1" -c . | podman import --quiet --change ENV=PATH=/usr/bin "${@:2}" - "localhost/$1:1"
  podman save --quiet --output "$1.tar" "localhost/$1:1"
}

# XRT and a test, with nothing of npud.
install /payload/xrt_hold /usr/bin/
add xrt /usr/bin/{xrt_hold,sh,cat,env,sleep} /usr/lib/*/libxrt_{core,driver_xdna}.so.2
mkdir xrt/designs
cp -R /usr/share/npud/designs/{copy,add_[0-7]} xrt/designs
pack xrt

cp -a xrt npud
add npud /usr/bin/{npud,npuctl,npusim} /usr/lib/npud/*.so
pack npud

add pause /usr/bin/catatonit
pack pause --change 'ENTRYPOINT=["catatonit","-P"]'

if [[ -d /glibc ]]; then
  mkdir -p old-glibc/{etc,usr/bin}
  cp -a /glibc/*/sysroot/lib64 old-glibc
  cp /glibc/*/sysroot/usr/bin/getconf old-glibc/usr/bin
  pack old-glibc
fi
