# shellcheck shell=bash
# Sourced after environment.sh by the scripts that build wheels or run them under emulation.

arm_root=$PWD/build/arm/root

# Unpacks Debian's arm64 Python into $arm_root. The package lists are private, so the host's set-up does not change.
prepare_arm_root() {
  [[ -e $arm_root/complete ]] && return
  echo "Unpacking Debian's arm64 Python into $arm_root"
  local state=$PWD/build/arm/apt package
  rm -rf "$arm_root" "$state"
  mkdir -p "$state"/{lists,archives}/partial "$arm_root/usr/lib"
  ln -s usr/lib "$arm_root/lib"
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$arm_root"
  done
  touch "$arm_root/complete"
}

# Such as 3.11.
arm_python_version() {
  local name
  name=$(readlink "$arm_root/usr/bin/python3")
  echo "${name#python}"
}

supported_pythons() {
  sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)".*/\1/p' "$ROOT/pyproject.toml"
}

# conda_python PREFIX VERSION MICROMAMBA_ARGUMENT...
conda_python() {
  local build=cp${2/./} # not the free-threaded one, which has another ABI
  ((${2#3.} >= 13)) || build=cpython
  [[ -e $1/include/python$2/pyconfig.h ]] ||
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "python=$2.*=*_$build" "${@:3}" >&2
}

# conda_headers PLATFORM: prints the include folder of each supported Python.
conda_headers() {
  local version prefix
  for version in $(supported_pythons); do
    prefix=$PWD/build/pythons/$1-$version
    conda_python "$prefix" "$version" --platform "$1" --no-deps --no-pyc || die "conda-forge has no Python $version for $1"
    echo "$prefix/include/python$version"
  done
}

# Prints the include folder of Debian's arm64 Python.
debian_arm_headers() {
  prepare_arm_root >&2
  local version headers=$PWD/build/arm/include
  version=$(arm_python_version)
  # Python's headers alone: the C library's must come from the cross compiler.
  rm -rf "$headers"
  cp -a "$arm_root/usr/include/python$version" "$headers"
  cp -a "$arm_root/usr/include/aarch64-linux-gnu/python$version/pyconfig.h" "$headers"
  echo "$headers"
}

# build_wheel FOLDER HEADERS: a wheel for any Python, with bindings for each of the include folders, one on a line.
# auditwheel gives it the oldest manylinux tag that its symbols allow.
build_wheel() (
  local staging
  staging=$(mktemp -d)
  rm -rf build/lib.* # setuptools would pack whatever an earlier build left there
  export CMAKE_ARGS="${CMAKE_ARGS:-} '-DTIDL_PYTHON_HEADERS=${2//$'\n'/;}'" LDFLAGS="${LDFLAGS:-} -s"
  pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$staging" .
  wheel tags --remove --python-tag py3 --abi-tag none "$staging"/*.whl >/dev/null
  auditwheel repair --wheel-dir "$1" "$staging"/*.whl 2>"$staging/log" || die "$(cat "$staging/log")"
  rm -r "$staging"
)

# The same, cross-built.
build_arm_wheel() (
  install_debian_packages g++-aarch64-linux-gnu
  prepare_arm_root
  export CXX=aarch64-linux-gnu-g++ _PYTHON_HOST_PLATFORM=linux-aarch64
  export AUDITWHEEL_LD_LIBRARY_PATH=$arm_root/usr/lib/aarch64-linux-gnu
  export CMAKE_ARGS="${CMAKE_ARGS:-} -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64"
  build_wheel "$@"
)

# Installs an aarch64 wheel as a board would, beside nothing but this environment's versions of NumPy and ONNX Runtime.
install_on_arm() {
  local site=$arm_root/site wanted minor platforms=()
  wanted=$(pip list --format=freeze | grep -E '^(numpy|onnxruntime)==')
  for minor in {17..45}; do platforms+=("--platform=manylinux_2_${minor}_aarch64"); done
  rm -rf "$site"
  # shellcheck disable=SC2086
  pip install --quiet --no-deps --only-binary=:all: --python-version="$(arm_python_version)" "${platforms[@]}" \
    --target "$site" $wanted "$1"

  # ONNX Runtime crashes on import unless this file describes as many Arm cores as the host has.
  mkdir -p "$arm_root/proc"
  local core
  for ((core = 0; core < $(nproc --all); ++core)); do
    printf 'processor\t: %d\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$core"
    printf 'CPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n'
  done >"$arm_root/proc/cpuinfo"
}

# arm_python CPU ARGUMENTS...
arm_python() {
  PYTHONHOME=$arm_root/usr PYTHONPATH=$arm_root/site \
    qemu-aarch64 -cpu "$1" -L "$arm_root" "$arm_root/usr/bin/python3" -s -P "${@:2}"
}
