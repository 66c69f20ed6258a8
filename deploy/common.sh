# shellcheck shell=bash
# What the scripts for the image and the release share.

set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C
umask 022

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck disable=SC2034
version=$(sed -n '0,/^version = "\(.*\)"$/s//\1/p' "$checkout/Cargo.toml")
target_dir=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
export CARGO_TARGET_DIR=$target_dir
# shellcheck disable=SC2034
dist=$target_dir/dist

# Rust's name for each architecture of the image.
# shellcheck disable=SC2034
declare -A targets=([amd64]=x86_64-unknown-linux-gnu [arm64]=aarch64-unknown-linux-gnu)

# Every file gets the last commit's time, so that the same files make the same archive.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$checkout" log -1 --format=%ct 2> /dev/null || echo 0)}
export SOURCE_DATE_EPOCH

# fail PROBLEM FIX
fail() {
  printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
  exit 2
}

# Prints the comment at the top of the calling script, and exits with this status.
usage() {
  sed -n '/^# shellcheck/q; 2,$s/^# \?//p' "$0" >&2
  exit "$1"
}

step() {
  printf '\n== %s\n' "$*" >&2
}

# need PROGRAM FIX
need() {
  command -v "$1" > /dev/null || fail "$1 is not on PATH" "$2"
}

# need_package NAME[:ARCHITECTURE]
need_package() {
  local fix="apt-get install $1"
  need dpkg-query "run this on Debian or Ubuntu, such as in the container rust:bookworm"
  if [[ $1 == *:* && ${1#*:} != "$(dpkg --print-architecture)" ]]; then
    fix="dpkg --add-architecture ${1#*:} && apt-get update && $fix"
  fi
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2> /dev/null) == installed ]] ||
    fail "the package $1 is not installed" "$fix"
}

# A node would look for a name without a registry on Docker Hub.
check_repository() {
  local registry='(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+)(:[0-9]+)?' part='[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*'
  [[ $1 =~ ^$registry(/$part)+$ ]] ||
    fail "'$1' is not an image repository" "write REGISTRY/NAME in lower case, like registry.example.com/vestibule"
}

# Prints amd64 or arm64.
architecture_of() {
  need readelf "apt-get install binutils"
  case $(readelf --file-header "$1" 2> /dev/null) in
    *Machine:*X86-64*) echo amd64 ;;
    *Machine:*AArch64*) echo arm64 ;;
    *) fail "$1 is not a Linux program for amd64 or arm64" "name the binary that cargo build --release makes" ;;
  esac
}

# Prints "NAME vVERSION" for each crate that a binary for one of these targets links. Cargo.lock has many more.
linked_crates() {
  cargo tree --locked --manifest-path "$checkout/Cargo.toml" --edges=normal,no-proc-macro --prefix=none \
    "${@/#/--target=}" | cut --delimiter=' ' --fields=1,2 | sort --unique
}

# pack FOLDER MEMBER... writes a tar file that depends on neither the user nor the time.
pack() {
  tar --create --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner \
    --directory "$@"
}

# Sets $scratch to a folder that is removed at the script's end.
make_scratch() {
  scratch=$(mktemp --directory)
  trap 'rm -rf "$scratch"' EXIT
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  usage 0
fi
