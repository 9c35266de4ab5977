#!/usr/bin/env bash
# Installs one wheel in two Pythons. This one compiles and packs a model. Another, from conda-forge, plays the board: it
# has only NumPy and ONNX Runtime, and the wheel is given no bindings for it, which would take a minute to compile.
source "$(dirname "$0")/../support/environment.sh"
source scripts/support/wheels.sh
export ORT_DISABLE_TELEMETRY=1

command -v micromamba >/dev/null || die "this check needs micromamba"
install_project wheels
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

version=$(supported_pythons | tail -1)
[[ $(python --version) != "Python $version."* ]] || version=$(supported_pythons | head -1)
other=$PWD/build/pythons/whole-$version
conda_python "$other" "$version" --no-pyc
# In a copy, since the cross build may be using the checkout's build folder.
mkdir "$work/source"
git ls-files -z | xargs -0 cp --parents --target-directory "$work/source"
headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
(cd "$work/source" && CCACHE_BASEDIR=$PWD build_wheel "$work" "$headers")

cd "$work"
python -m venv --without-pip pc
"$other/bin/python" -m venv --without-pip board
pip --python pc/bin/python install --quiet --no-compile ./*-py3-none-*.whl
pip --python board/bin/python install --quiet --no-compile --no-deps ./*-py3-none-*.whl numpy onnxruntime

application=("$ROOT/tests/install/application.py" model.onnx frames.npy)
pc/bin/python "$ROOT/tests/install/write_model.py" model.onnx frames.npy
pc/bin/tidl-ep calibrate -o compiled --min-speedup 0 -- board/bin/python "${application[@]}" >float.txt
pc/bin/tidl-ep package model.onnx compiled/model-* --data frames.npy -o package.zip
pc/bin/tidl-ep exec compiled -- pc/bin/python "${application[@]}" >pc.txt

board/bin/tidl-ep verify package.zip
board/bin/tidl-ep exec compiled -- board/bin/python "${application[@]}" >board.txt
grep -q CPUExecutionProvider float.txt || die "calibration did not run in float"
grep -q TIDLExecutionProvider board.txt || die "the application was not accelerated"
cmp pc.txt board.txt
refusal=$(board/bin/python -c 'import tidl_ep._engine' 2>&1) || true
[[ $refusal == *"has no compiler for Python $version (it has: cpython-3"* ]] || die "missing bindings gave: $refusal"
