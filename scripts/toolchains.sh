# shellcheck shell=bash
# Sourced by the other scripts. Installs compilers and tools once, outside the checkout.

tools_cache="${XDG_CACHE_HOME:-$HOME/.cache}/sinnet"

# Installs packages of conda-forge, and puts their programs on the path. The first argument names their folder.
use_conda_packages() {
  local folder="$tools_cache/$1"
  shift
  if [ ! -e "$folder/complete" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "error: install micromamba, or else these from elsewhere: $*" >&2
      return 1
    fi
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
    touch "$folder/complete"
  fi
  export PATH="$folder/bin:$PATH"
}

# Puts a Rust that can compile for this target on the path: the present one if it can, and else conda-forge's.
use_rust_for() {
  local target="$1" version=1.96.0
  if [ -d "$(rustc --print target-libdir --target "$target")" ] || rustup target add "$target" 2>/dev/null; then
    return
  fi
  # conda-forge has no later one for this target.
  [ "$target" != aarch64-unknown-linux-gnu ] || version=1.94.0
  use_conda_packages "rust-$version-$target" "rust=$version" "rust-std-$target"
}

# Installs Debian's packages, unless the program that the first argument names is there.
use_debian_packages() {
  local program="$1"
  shift
  if ! command -v "$program" >/dev/null; then
    apt-get update --quiet
    apt-get install --quiet --yes --no-install-recommends "$@"
  fi
}

# Installs packages of PyPI into an environment, and puts it on the path. The first argument names its folder.
use_python_packages() {
  local folder="$tools_cache/$1"
  shift
  folder+="-$(cksum <<<"$*" | cut -d' ' -f1)"
  [ -e "$folder/complete" ] || "${PYTHON:-python3}" -m venv --clear "$folder"
  # Windows keeps the programs in `Scripts`.
  export PATH="$folder/bin:$folder/Scripts:$PATH"
  if [ ! -e "$folder/complete" ]; then
    python -m pip install --quiet --disable-pip-version-check "$@"
    touch "$folder/complete"
  fi
}
