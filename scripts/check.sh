#!/usr/bin/env bash
# Usage: scripts/check.sh [NAME...]. Runs the named checks, or all: `test` and those in scripts/checks/.
# All of them run, and the summary says which failed.
source "$(dirname "$0")/support/environment.sh"

mapfile -t known < <(echo test && basename --suffix=.sh scripts/checks/*.sh)
(($#)) || set -- "${known[@]}"
for name; do
  [[ " ${known[*]} " == *" $name "* ]] || die "there is no check '$name'; there are: ${known[*]}"
done

install_project demo,lint,test,wheels
export TIDL_INSTALLED=1

logs=build/checks
rm -rf "$logs"
mkdir -p "$logs"

run_check() {
  local script=scripts/checks/$1.sh log=$logs/$1.log start=$SECONDS result=passed
  [[ $1 != test ]] || script=scripts/test.sh
  "$script" >"$log" 2>&1 || result=FAILED
  flock "$logs" sed "1i === $1" "$log"
  printf '%-12s %s in %d s\n' "$1" "$result" $((SECONDS - start)) >>"$logs/summary"
}

# Two at a time, since each spends long stretches on one core.
for name; do
  (($(jobs -rp | wc -l) < 2)) || wait -n
  run_check "$name" &
done
wait

echo "=== $SECONDS s in all"
cat "$logs/summary"
! grep -q FAILED "$logs/summary"
