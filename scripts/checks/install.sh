#!/usr/bin/env bash
# Installs the last commit outside the checkout, in each way that a user can, and runs the main job with it.
source "$(dirname "$0")/../support/environment.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
# pip builds in temporary folders. Below one base, their paths look the same to ccache as the checkout's.
export TMPDIR=$work CCACHE_BASEDIR=$work
cd "$work"
TIDL_VENV=venv activate_environment

check() {
  echo "--- $1"
  python "$ROOT/tests/install/main_job.py" tidl_ep onnxruntime
  python "$ROOT/tests/install/main_job.py" onnxruntime tidl_ep
  tidl-ep --help >/dev/null
}

reinstall() {
  pip install --quiet --no-cache-dir --no-deps --force-reinstall "$1"
}

git clone --quiet "$ROOT" source
pip install --quiet build
python -m build source --outdir dist >build.log 2>&1 || { cat build.log && die "cannot build an sdist and its wheel"; }

pip install --quiet dist/*.whl
check "the wheel built from the sdist, with the newest dependencies"

library=$(python -c 'import tidl_ep; print(tidl_ep.get_library_path())')
exported=$(nm --dynamic --defined-only --format=just-symbols "$library" | grep -v '^Ort.*_Tidl$' | LC_ALL=C sort | xargs)
[[ $exported == "CreateEpFactories ReleaseEpFactory TidlEpBridge" ]] || die "the library exports: $exported"
needed=$(readelf --dynamic "$library" | grep NEEDED)
[[ $needed != *python* && $needed != *onnxruntime* ]] || die "the library links to: $needed"
omitted=$(git -C source ls-files tidl_ep | while read -r file; do [[ -f ${library%/tidl_ep/*}/$file ]] || echo "$file"; done)
[[ -z $omitted ]] || die "the wheel lacks: $omitted"

reinstall "git+file://$work/source"
check "a git URL"

reinstall dist/*.tar.gz
mapfile -t oldest < <(python -c 'import tomllib
for requirement in tomllib.load(open("source/pyproject.toml", "rb"))["project"]["dependencies"]:
    print(requirement.replace(">=", "==") + ".*")')
pip install --quiet --only-binary :all: "${oldest[@]}"
check "the sdist, with the oldest dependencies"

# These two lean on the insides of InferenceSession.
application=(python "$ROOT/tests/install/application.py" model.onnx frames.npy)
python "$ROOT/tests/install/write_model.py" model.onnx frames.npy
tidl-ep calibrate -o compiled --min-speedup 0 -- "${application[@]}"
[[ $(tidl-ep exec compiled -- "${application[@]}") == TIDLExecutionProvider* ]] || die "exec did not accelerate"
