# shellcheck shell=bash
# tools/dev check: what is too slow, or needs too much, for every CI run. These
# start on the host, install their own tools, and leave the rest to the scripts
# in tests/package/checks.

readonly CHECKS=$TOP/tests/package/checks

command_check() {
  declare -F "check_${1:-}" >/dev/null ||
    die "usage: tools/dev check $(compgen -A function check_ | cut -d _ -f 2 | paste -sd '|')"
  work=$(mktemp -d)
  trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
  "check_$1" "${@:2}"
  say "the check $1 passed"
}

need_packages() {
  compgen -G "$TOP/out/packages/npud_*.deb" >/dev/null || die "run tools/dev package first"
}

# Runs a command where npud is built, without out/ on any search path.
in_build_environment() {
  if host_has_dependencies; then
    "$@"
  else
    ensure_root
    (PATH=/usr/bin:/usr/sbin:$PATH exec_in_root "$@")
  fi
}

install_tools() {
  host_has_dependencies && die "this check needs the packages: $*"
  (flock 9 && apt_in "$ROOT" install "$@") 9>"$CACHE/setup.lock"
}

# Runs a script on a clone of the last commit. Its `bazel` starts from nothing,
# and keeps out of the way of other work.
with_clone() {
  git clone --quiet "$TOP" "$work/npud"
  mkdir "$work/bin"
  printf '#!/usr/bin/env bash\nexec nice -n 19 %q --batch --output_base=%q "$@"\n' \
    "$BAZEL" "$work/bazel" >"$work/bin/bazel"
  chmod +x "$work/bin/bazel"
  cp -R "$TOP/out/packages" "$work/" 2>/dev/null || true
  PATH=$work/bin:$PATH BAZEL_FLAGS="-c fastbuild --jobs=${JOBS:-1}" "$@" "$work"
}

check_includes() {
  "$TOP/tools/dev" compdb
  in_build_environment python3 "$TOP/tools/devenv/includes.py" "$TOP/compile_commands.json" "$@"
}

check_lintian() {
  need_packages
  in_build_environment test -x /usr/bin/lintian || install_tools lintian
  in_build_environment lintian --fail-on error,warning "$TOP"/out/packages/*.{deb,dsc}
}

with_own_mounts() {
  with_clone in_build_environment unshare --mount --map-root-user "$CHECKS/$1"
}

check_consumers() {
  need_packages
  with_own_mounts consumers.sh
}

check_moved-xrt() { with_own_mounts moved_xrt.sh; }

check_no-xrt() { with_clone "$CHECKS/no_xrt.sh"; }
