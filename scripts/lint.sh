#!/bin/bash
# Checks the format and runs the linters that need no build.
# Usage: lint.sh [--clang-tidy]
#   --clang-tidy  run that instead, which takes minutes and needs build/ to be configured
set -euo pipefail
cd "$(dirname "$0")/.."

# Usage: [EXCEPT=REGEX] on_files REGEX COMMAND...
# The folders in tests/release hold files as they were released.
on_files() {
    find . -type d \( -name .git -o -path ./build -o -path './build-*' -o -path './tests/release/*' \) \
        -prune -o -type f -regextype posix-extended -regex "$1" -print0 |
        sed -zE "\\#${EXCEPT:-^$}#d" | xargs -0 --no-run-if-empty "${@:2}"
}

if [[ ${1:-} == --clang-tidy ]]; then
    on_files '.*\.(c|cpp)' --max-procs "$(nproc)" --max-args 1 clang-tidy -p build --quiet 2>&1 |
        sed '/ warnings\? generated\.$/d'
    exit
fi

status=0
scripts/check-includes.py || status=1
on_files '.*\.(md|c|h|cpp|py|sh|js|scd)' scripts/check-links.py || status=1
on_files '.*\.(c|h|cpp)' clang-format --dry-run --Werror || status=1
on_files '.*\.sh|\./\.ci/run' shellcheck --external-sources || status=1
# A node from elsewhere does not look for Debian's modules.
NODE_PATH=/usr/share/nodejs on_files '.*\.js' eslint --format unix || status=1
on_files '.*\.py' flake8 --max-line-length 100 || status=1
# mypy applies `exclude` only to files that it finds itself, and fails when it finds none.
EXCEPT=$(sed -n 's/^exclude = //p' mypy.ini) on_files '.*\.py' mypy || status=1
exit "$status"
