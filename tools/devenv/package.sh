# shellcheck shell=bash
# tools/dev package, and recording a release.

# Copies just what the install tree now holds: out/ keeps files that are gone.
stage_install_tree() {
  local file
  bazel build //deploy:all_files >&2
  mkdir -p "$1"
  bazel cquery --output=files //deploy:all_files 2>/dev/null |
    while read -r file; do echo "${file#*/deploy/root/}"; done |
    (cd "$TOP/bazel-bin/deploy/root" && xargs -d '\n' cp -RL --parents -t "$1")
  chmod -R u+w "$1"
}

# With an install tree as its argument, it packs that and builds nothing.
command_package() {
  local tree=${1:-} xrt
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  if [[ -z $tree ]]; then
    tree=$work/tree
    stage_install_tree "$tree"
  fi
  [[ -x $tree/bin/npud ]] || die "usage: tools/dev package [INSTALL_TREE]"
  mapfile -t xrt < <("$TOP/tools/bazel/find_xrt.sh")
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$TOP" log -1 --format=%ct 2>/dev/null || date +%s)}
  export SOURCE_DATE_EPOCH
  PYTHONPATH=$TOP python3 -B -m deploy.package.build "$tree" "${xrt[1]}" "$work/packages"
  mkdir -p "$TOP/out"
  rm -rf "$TOP/out/packages"
  mv "$work/packages" "$TOP/out/"
  ls -d "$TOP"/out/packages/*
}

command_record-release() {
  bazel build //deploy:all_files >&2
  cd "$TOP" || return
  python3 -B -m tests.compat.interface bazel-bin/deploy/root >tests/compat/released.new
  mv tests/compat/released.new tests/compat/released.txt
  git rev-parse --short HEAD >tests/compat/last_release
  say "recorded the interface and the commit in tests/compat"
}
