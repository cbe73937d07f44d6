# shellcheck shell=bash
# shellcheck disable=SC2154  # command_check sets $work.
# The checks with real container engines and kubelets. They install npud's
# packages on private machines, which tests/containers makes from a Debian root.

readonly ENGINES=$CACHE/containers

# Usage: need_conda NAME PACKAGE...
need_conda() {
  local prefix=$CACHE/$1
  [[ ! -e $prefix/complete ]] || return 0
  conda_create "$prefix" "${@:2}" ||
    die "cannot get ${*:2}: this check needs micromamba and conda-forge"
  touch "$prefix/complete"
}

prepare_machines() {
  [[ -d /sys/fs/cgroup/memory ]] || die "this check needs a host with cgroup v1"
  [[ -d $ENGINES ]] || create_root "$ENGINES" \
    --include=podman,crun,runc,containerd,containernetworking-plugins,catatonit \
    --include=docker.io,docker-cli,iproute2,iptables,mount,openssl,procps,uidmap
  "$TOP/tools/dev" package >/dev/null
  "$TOP/tools/dev" bazel build //tests/programs/gate:xrt_hold
  say "bringing the machines' XRT up to date (as root)"
  satisfy_packages "$ENGINES"
  cp "$TOP"/out/packages/{npud,npusim,npud-device-plugin}_*.deb \
    "$TOP/bazel-bin/tests/programs/gate/xrt_hold" "$work"
}

# Usage: test_on_machines FILE [PYTEST_FLAG...]
test_on_machines() {
  as_root env XDG_CACHE_HOME="${CACHE%/*}" NPUD_CHECK_CACHE="$CACHE" NPUD_CHECK_PAYLOAD="$work" \
    PYTHONPATH="$TOP" "$TOP/tools/dev" shell python3 -B -m pytest -p no:cacheprovider \
    --verbose --durations=5 "$TOP/tests/containers/$1" "${@:2}"
}

check_containers() {
  need_conda glibc-2.28 sysroot_linux-64=2.28
  prepare_machines
  test_on_machines engines_test.py "$@"
}

check_kubernetes() {
  need_conda kubernetes kubernetes-{server,node,client}=1.34 etcd
  prepare_machines
  test_on_machines kubernetes_test.py "$@"
}
