#!/bin/bash
# Installs what debian/control lists and this machine lacks. Without apt, names it instead.
# Usage: install-packages.sh [PROFILE...]
#   nocheck         leave out what only the tests need
#   pkg.weft.bench  add the peers that benchmarks compare with
#   pkg.weft.fuzz   add Clang and libFuzzer
#   pkg.weft.lint   add the linters
set -euo pipefail
cd "$(dirname "$0")/.."
profiles=" $* "

# Debian starts a package's services as it installs them, unless this file forbids it.
# Usage: without_services COMMAND...   As root. A policy that the machine already has is left alone.
without_services() {
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy && ! -L $policy ]]; then
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod +x "$policy"
    fi
    DEBIAN_FRONTEND=noninteractive "$@"
}

install_with_apt() {
    local build_dep=(build-dep --no-install-recommends --no-remove ./) as_root=() plan

    [[ $# -eq 0 ]] || build_dep+=(--build-profiles "$(IFS=,; echo "$*")")
    if plan=$(apt-get --simulate "${build_dep[@]}" 2>&1) && [[ $plan != *$'\nInst '* ]]; then
        return
    fi
    if [[ $EUID -ne 0 ]]; then
        if ! command -v sudo >/dev/null; then
            echo "Packages are missing, and there is no sudo. As root, run: $0$profiles" >&2
            exit 1
        fi
        as_root=(sudo)
    fi
    # One unreachable source need not stop an install from the others.
    "${as_root[@]}" apt-get update || true
    "${as_root[@]}" bash -c "$(declare -f without_services); without_services \"\$@\"" - \
        apt-get --yes "${build_dep[@]}"
}

is_wanted() {
    case $1 in
    *'<!nocheck>'*) [[ $profiles != *' nocheck '* ]] ;;
    *'<'*) [[ $1 =~ \<(.*)\> && $profiles == *" ${BASH_REMATCH[1]} "* ]] ;;
    esac
}

is_present() {
    case $1 in
    program) command -v "$2" ;;
    file) test -f "$2" ;;
    module) pkg-config --exists "$2" ;;
    header) c++ -x c++ -E -include "$2" - </dev/null ;;
    esac >/dev/null 2>&1
}

name_missing() {
    local hash kind name package restrictions missing=()

    while read -r hash kind name; do
        [[ $hash == '#' && $kind =~ ^(program|file|module|header)$ ]] || continue
        read -r package restrictions
        if is_wanted "$restrictions" && ! is_present "$kind" "$name"; then
            missing+=("${package%,} (for the $kind $name)")
        fi
    done <debian/control
    if [[ ${#missing[@]} -gt 0 ]]; then
        echo "There is no apt here. Install your system's form of these Debian packages:" >&2
        printf '  %s\n' "${missing[@]}" >&2
        exit 1
    fi
}

if command -v apt-get >/dev/null; then
    install_with_apt "$@"
else
    name_missing
fi
