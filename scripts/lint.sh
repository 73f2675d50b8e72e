#!/bin/bash
# Checks the format and runs every linter on all code. Needs build/ to be configured.
set -euo pipefail
cd "$(dirname "$0")/.."

# Usage: on_files REGEX COMMAND...
on_files() {
    find . \( -name .git -o -path ./build -o -path './build-*' \) -prune -o \
        -type f -regextype posix-extended -regex "$1" -print0 | xargs -0 --no-run-if-empty "${@:2}"
}

status=0
scripts/check-includes.py || status=1
on_files '.*\.(c|h|cpp)' clang-format --dry-run --Werror || status=1
on_files '.*\.sh|\./\.ci/run' shellcheck --external-sources || status=1
# A node from elsewhere does not look for Debian's modules.
NODE_PATH=/usr/share/nodejs on_files '.*\.js' eslint --format unix || status=1
on_files '.*\.py' flake8 --max-line-length 100 || status=1
on_files '.*\.(c|cpp)' --max-procs "$(nproc)" --max-args 1 clang-tidy -p build --quiet 2>&1 |
    sed '/ warnings\? generated\.$/d' || status=1
exit "$status"
