# shellcheck shell=bash
# Sourced by the other scripts. Moves to the project's root, and defines how they set up.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
ROOT=$PWD
export PIP_DISABLE_PIP_VERSION_CHECK=1

if command -v ccache >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
fi

die() {
  echo "error: $*" >&2
  exit 1
}

# Activates the virtual environment in .venv (or $TIDL_VENV), which it makes from python3 (or $PYTHON) if need be.
activate_environment() {
  local venv=${TIDL_VENV:-.venv} python=${PYTHON:-python3}
  if [[ ! -x $venv/bin/pip ]]; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      die "tidl-ep needs Python 3.11 or later; name one with PYTHON=/path/to/python"
    "$python" -m venv "$venv" || die "cannot make a virtual environment; on Debian, install python3-venv"
  fi
  # shellcheck source=/dev/null
  source "$venv/bin/activate"
}

# Builds the project in place, with the named extras. Once it has worked, it is quick and needs no network.
install_project() {
  command -v "${CXX:-c++}" >/dev/null || die "tidl-ep needs a C++20 compiler; on Debian, install g++"
  activate_environment
  [[ -z ${TIDL_INSTALLED:-} ]] || return 0 # check.sh installs once, for checks that then run side by side.
  echo "Building and installing tidl-ep into $VIRTUAL_ENV; the first time takes a few minutes"
  local tools
  mapfile -t tools < <(python -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")')
  pip install --quiet "${tools[@]}"
  pip install --quiet --no-build-isolation --editable ".[$1]"
}

# Sets up a build of its own, with $CMAKE_ARGS as in setup.py, so that ccache serves the objects that are the same.
configure_cmake() {
  local arguments
  read -ra arguments <<<"${CMAKE_ARGS:-}"
  cmake -S . -G Ninja "${arguments[@]}" "$@" >/dev/null
}

# Installs those of the named Debian packages that are missing.
install_debian_packages() {
  command -v apt-get >/dev/null || die "this script needs Debian's packages $*"
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  local apt=(flock "$ROOT/scripts" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  "${apt[@]}" update
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}
