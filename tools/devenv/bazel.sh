# shellcheck shell=bash
# Finds Bazel, and the linters that Debian lacks or has too old.

BAZEL_VERSION=$(<"$TOP/.bazelversion")
readonly BAZEL_VERSION
# A script that runs the chosen Bazel, on the host or in the root alike.
readonly BAZEL=$CACHE/bin/bazel-$BAZEL_VERSION
readonly LINTERS=$CACHE/linters-3

conda_create() {
  local prefix=$1
  shift
  command -v micromamba >/dev/null || return
  rm -rf "$prefix"
  # In a subshell, since a failure leaves the caller other sources to try.
  (step "installing $* from conda-forge" 30 micromamba create --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "$@")
}

write_launcher() {
  printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$BAZEL.new"
  chmod +x "$BAZEL.new"
  mv "$BAZEL.new" "$BAZEL"
}

use_conda_bazel() {
  # conda's wrapper loses quoting, and the real program finds its libraries
  # only from an install base below its prefix.
  write_launcher "$1/bin/bazel-real" --output_user_root="$1/share/bazel" \
    --server_javabase="$1/lib/jvm"
}

bazel_from_path() {
  local name path
  for name in bazelisk bazel; do
    path=$(command -v "$name") || continue
    [[ $(cd "$TOP" && "$path" --version 2>/dev/null) == *" $BAZEL_VERSION"* ]] || continue
    path=$(realpath "$path")
    if [[ -x $path-real && -d ${path%/bin/*}/conda-meta ]]; then
      use_conda_bazel "${path%/bin/*}"
      return
    fi
    # The root hides the host's /usr, and with it any interpreter, so take a
    # copy of a self-contained program.
    [[ -x $path-real ]] && path=$path-real
    [[ $(head -c 4 "$path") == $'\x7fELF' ]] || continue
    cp -f "$path" "$CACHE/bin/bazel-from-path"
    write_launcher "$CACHE/bin/bazel-from-path"
    return
  done
  return 1
}

bazel_from_conda() {
  conda_create "$CACHE/bazel" "bazel=$BAZEL_VERSION" && use_conda_bazel "$CACHE/bazel"
}

bazel_from_release() {
  local file url
  file=bazel-$BAZEL_VERSION-linux-$(uname -m | sed s/aarch64/arm64/)
  url=https://github.com/bazelbuild/bazel/releases/download/$BAZEL_VERSION/$file
  command -v curl >/dev/null || return
  say "downloading Bazel $BAZEL_VERSION from its release page"
  (cd "$CACHE/bin" && curl -fsL --connect-timeout 20 -O "$url" -O "$url.sha256" &&
    sha256sum --check --status "$file.sha256" && chmod +x "$file") || return
  write_launcher "$CACHE/bin/$file"
}

ensure_bazel() {
  [[ -x $BAZEL ]] && return
  mkdir -p "$CACHE/bin"
  (
    flock 9
    [[ -x $BAZEL ]] || bazel_from_path || bazel_from_conda || bazel_from_release ||
      die "cannot get Bazel $BAZEL_VERSION: install bazelisk on PATH and run this again"
  ) 9>"$CACHE/setup.lock"
}

# clang-tidy 22 skips system headers, which makes it several times quicker.
# Its own headers, such as stddef.h, come only with the compiler.
ensure_linters() {
  [[ -e $LINTERS/complete ]] && return
  if conda_create "$LINTERS" clang-tools=22 clang-22 buildifier ruff actionlint; then
    touch "$LINTERS/complete"
    return
  fi
  local tool
  for tool in clang-format clang-tidy buildifier ruff actionlint; do
    command -v "$tool" >/dev/null ||
      die "cannot get $tool: install micromamba, or put clang-format 22, clang-tidy 22, buildifier, ruff and actionlint on PATH outside /usr"
  done
}
