# shellcheck shell=bash
# tools/dev package, and recording a release.

# Copies just what the install tree now holds: out/ keeps files that are gone.
stage_install_tree() {
  local file
  build_install_tree
  mkdir -p "$1"
  bazel cquery --output=files //deploy:all_files 2>/dev/null |
    while read -r file; do echo "${file#*/deploy/root/}"; done |
    (cd "$TOP/bazel-bin/deploy/root" && xargs -d '\n' cp -RL --parents -t "$1")
  chmod -R u+w "$1"
}

# Usage: build_debian_packages INSTALL_TREE OUTPUT
build_debian_packages() {
  local source=$work/debian/npud
  mkdir -p "$source"
  project_files | tar -C "$TOP" -cf - --verbatim-files-from -T - | tar -C "$source" -xf -
  # This script has found the libraries itself, perhaps outside of any package.
  (cd "$source" && INSTALL_TREE=$1 step "making the Debian packages" 60 dpkg-buildpackage --no-sign --no-check-builddeps \
    --compression-level=3)
  mv "$work"/debian/*.{deb,dsc,tar.*} "$2"
}

# With an install tree as its argument, it packs that and builds nothing.
command_package() {
  local tree=${1:+$(realpath "$1")}
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  if [[ -z $tree ]]; then
    tree=$work/tree
    stage_install_tree "$tree"
  fi
  [[ -x $tree/bin/npud ]] || die "usage: tools/dev package [INSTALL_TREE]"
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$TOP" log -1 --format=%ct 2>/dev/null || date +%s)}
  export SOURCE_DATE_EPOCH
  step "making the tarball and the wheel" 15 \
    env -C "$TOP" python3 -B -m deploy.package.build "$tree" "$work/packages"
  if command -v dh >/dev/null; then
    build_debian_packages "$tree" "$work/packages"
  else
    say "no Debian packages, which need debhelper, dh-python and pybuild-plugin-pyproject"
  fi
  mkdir -p "$TOP/out"
  rm -rf "$TOP/out/packages"
  mv "$work/packages" "$TOP/out/"
  ls -d "$TOP"/out/packages/*
}

command_record-release() {
  build_install_tree
  cd "$TOP" || return
  python3 -B -m tests.compat.interface bazel-bin/deploy/root |
    LC_ALL=C sort -u - tests/compat/released.txt >tests/compat/released.new
  mv tests/compat/released.new tests/compat/released.txt
  say "recorded the interface in tests/compat/released.txt"
}
