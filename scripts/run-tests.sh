#!/bin/bash
# Runs a Criterion program, and shows its failures, its skips with their reasons, and its totals.
# Usage: run-tests.sh PROGRAM [FLAG...]
set -euo pipefail

echo "$*"
# Criterion gives the reason for a skip only among its verbose lines. A filter "disables" tests.
"$@" --verbose 2>&1 |
    grep --line-buffered -Ev '^\[(RUN |PASS)\]|^\[====\] Running|^\[----\] Criterion|Test is disabled$'
