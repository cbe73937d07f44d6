#!/usr/bin/env bash
# Prints the include, library and program folders of the first XRT 2.21 or newer
# in $XILINX_XRT, pkg-config and /opt/xilinx/xrt, one to a line.
set -u

try() {
  local include=$1 bin=$2 lib version
  shift 2
  version=$(grep -rhoE --include='version*.h' \
    'XRT_VERSION_CODE +XRT_VERSION\([0-9]+, *[0-9]+' "$include/xrt" 2>/dev/null |
    head -n 1 | tr -cs '0-9' ' ')
  read -r major minor <<<"$version"
  ((${major:-0} * 1000 + ${minor:-0} >= 2021)) || return
  for lib in "$@"; do
    if [[ -e $lib/libxrt_coreutil.so ]]; then
      realpath -ms "$include" "$lib" "$bin"
      exit 0
    fi
  done
}

try_prefix() {
  try "$1/include" "$1/bin" "$1/lib" "$1/lib64" "$1/lib/$(uname -m)-linux-gnu"
}

[[ -z ${XILINX_XRT:-} ]] || try_prefix "$XILINX_XRT"
if prefix=$(pkg-config --variable=prefix xrt 2>/dev/null); then
  try "$(pkg-config --variable=includedir xrt)" "$prefix/bin" "$(pkg-config --variable=libdir xrt)"
  try_prefix "$prefix"
fi
try_prefix /opt/xilinx/xrt
echo "no XRT 2.21 or newer in XILINX_XRT, pkg-config or /opt/xilinx/xrt: install it, or build with tools/dev" >&2
exit 1
