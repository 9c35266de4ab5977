#!/usr/bin/env bash
# Proves that what is compiled on this x86-64 PC gives the same bits on Arm CPUs and on x86 without AVX, under emulation.
# It also models the Arm inner loops, and fails if one spills a register.
source "$(dirname "$0")/../support/environment.sh"
source scripts/support/wheels.sh
export ORT_DISABLE_TELEMETRY=1 OPENBLAS_NUM_THREADS=1
unset TIDL_EP_ISA OPENBLAS_CORETYPE # either could name instructions that an emulated CPU lacks

stage() { echo "--- $1, at $SECONDS s"; }

install_debian_packages qemu-user llvm-19
install_project test,wheels
work=$PWD/build/target
rm -rf "$work"

stage "Compiling and recording on x86"
PYTHONPATH=tests python -m target.record "$work/cases"

stage "Building and installing the aarch64 wheel"
headers=$(debian_arm_headers)
build_arm_wheel "$work/wheel" "$headers"
install_on_arm "$work"/wheel/*.whl
# setup.py keeps a folder for each configuration, and has just configured the cross build's.
cache=$(grep -lZ "^TIDL_PYTHON_HEADERS.*/build/arm/" build/cmake-*/CMakeCache.txt | xargs -0 ls -t | head -1)
python scripts/support/model_kernels.py "$(dirname "$cache")"

stage "Replaying"
replay=(tests/target/replay.py "$work/cases")
declare -A jobs
start() {
  "${@:2}" >"$work/$1.log" 2>&1 &
  jobs[$1]=$!
}
start cortex-a53 arm_python cortex-a53 "${replay[@]}" neon
start cortex-a76 arm_python cortex-a76 "${replay[@]}" neondot
# Pointer authentication is slow to emulate, and has no bearing on results.
start max arm_python max,pauth=off "${replay[@]}" neoni8mm
start nehalem qemu-x86_64 -cpu Nehalem "$(command -v python)" "${replay[@]}" scalar
# A vendor that compilers do not know must get the vector kernels too.
start hygon qemu-x86_64 -cpu Dhyana,check=off "$(command -v python)" -c 'from tidl_ep._engine import kernel_families
assert kernel_families() == ["scalar", "avx2"], kernel_families()'
start package arm_python cortex-a53 -c 'import _tidl_ep_command as command; command.main()' \
  verify --runs 1 "$work/cases/package.zip"

failed=()
for cpu in cortex-a53 cortex-a76 max nehalem hygon package; do
  wait "${jobs[$cpu]}" || failed+=("$cpu")
  sed "s/^/$cpu: /" "$work/$cpu.log"
done
((${#failed[@]} == 0)) || die "the replay failed on ${failed[*]}"
stage "Every output equals the PC's"
