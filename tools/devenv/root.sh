# shellcheck shell=bash
# The Debian 13 root in which hosts without XRT build and run npud.

ROOT=$CACHE/root
readonly ROOT

wanted_packages() {
  grep -v -e '^#' -e '^$' "$TOP/tools/devenv/packages.txt" | sort
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "setting up needs root and sudo is missing: run 'tools/dev setup' as root"
  fi
}

# Usage: need_root PURPOSE
# Says why before sudo asks, which it could not do behind a line of progress.
need_root() {
  say "using root to $1"
  as_root true
}

install_bootstrap_tools() {
  command -v mmdebstrap >/dev/null &&
    [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] && return
  command -v apt-get >/dev/null ||
    die "this host has neither XRT nor apt: install the libraries in docs/reference/building.md"
  need_root "install mmdebstrap and Debian's archive keys on this host"
  # A third party's broken source must not stop an install that does not need it.
  as_root apt-get update >/dev/null 2>&1 || true
  step "installing mmdebstrap" 15 as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y \
    --no-install-recommends mmdebstrap debian-archive-keyring
}

# Usage: create_root FOLDER [MMDEBSTRAP_FLAG...]
create_root() {
  local root=$1
  install_bootstrap_tools
  need_root "create a Debian 13 root in $root (once; up to 2 GB)"
  as_root rm -rf --one-file-system "$root.partial"
  # shellcheck disable=SC2016  # mmdebstrap's shell expands $1.
  step "creating that root" 60 as_root mmdebstrap --variant=apt \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt='force-unsafe-io' \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --setup-hook='sed -n "1s/ trixie / trixie-backports /p" "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/backports.list"' \
    "${@:2}" trixie "$root.partial"
  as_root mv "$root.partial" "$root"
}

# Usage: script_in FOLDER SCRIPT [ARGUMENT...]
script_in() {
  need_root "install packages into $1"
  # shellcheck disable=SC2016  # The inner shell expands these.
  step "installing packages" 150 as_root unshare --mount sh -ec '
    root=$1 script=$2; shift 2
    mount --rbind /dev "$root/dev"
    mount --rbind /proc "$root/proc"
    cp -L /etc/resolv.conf /etc/hosts "$root/etc/"
    export DEBIAN_FRONTEND=noninteractive LC_ALL=C TMPDIR=/tmp
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    exec chroot "$root" bash -ec "$script" bash "$@"' sh "$@"
}

# Usage: apt_in FOLDER APT_GET_ARGUMENT...
apt_in() {
  # shellcheck disable=SC2016  # The inner shell expands this.
  script_in "$1" '
    dpkg --configure -a
    apt-get update
    apt-get -y --no-install-recommends "$@"
    apt-get clean' "${@:2}"
}

install_packages() {
  local packages
  mapfile -t packages < <(wanted_packages)
  apt_in "$ROOT" install "${packages[@]}"
  wanted_packages >>"$CACHE/root.packages"
}

# Checkouts of different commits share the root, so it may hold more.
root_is_current() {
  [[ -d $ROOT && -e $CACHE/root.packages ]] &&
    ! grep -Fxvq -f "$CACHE/root.packages" <(wanted_packages)
}

ensure_root() {
  root_is_current && return
  [[ -d $ROOT ]] ||
    say "this host lacks XRT or one of npud's libraries, so they go into a Debian root of their own. To install nothing, use the Containerfile"
  (
    flock 9
    [[ -d $ROOT ]] || { rm -f "$CACHE/root.packages" && create_root "$ROOT"; }
    root_is_current || install_packages
  ) 9>"$CACHE/setup.lock"
}

# Replaces this process with a command that sees the root's /usr and /etc and
# the host's everything else. The command keeps this process's id, so signals
# and the exit status need no relay.
exec_in_root() {
  local unshare=(unshare --mount) drop=()
  if ((EUID != 0)); then
    unshare+=(--user --map-current-user --keep-caps)
    drop=(/usr/bin/setpriv --inh-caps=-all --ambient-caps=-all --)
  fi
  "${unshare[@]}" mount --bind "$ROOT/usr" /usr 2>/dev/null ||
    die "this host forbids private mount namespaces; on Ubuntu, allow them with: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
  # shellcheck disable=SC2016  # The inner shell expands these.
  NPUD_DEV_INSIDE=1 DPKG_ADMINDIR=$ROOT/var/lib/dpkg exec "${unshare[@]}" /bin/sh -ec '
    root=$1; shift
    for file in passwd group hosts resolv.conf ssl/certs/ca-certificates.crt; do
      [ ! -e "/etc/$file" ] || mount --bind "/etc/$file" "$root/etc/$file"
    done
    mount --rbind "$root/etc" /etc
    mount --bind "$root/usr" /usr
    exec "$@"' sh "$ROOT" "${drop[@]}" "$@"
}
