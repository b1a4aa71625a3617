# shellcheck shell=bash
# Sourced by a test script that takes a build folder. Counts checks, and gives a scratch folder, a host and models.
if [[ $# -ne 1 || ! -d $1 ]]; then
    echo "usage: $0 BUILD" >&2
    exit 2
fi
build=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0 skipped=0 left_out=0

here=$PWD/tests/plugin work=$build/plugin-tests
mkdir -p "$work"
# shellcheck source=tests/plugin/host.sh
source "$here/host.sh"
unset SINTER_DEVICES SINTER_FUSION SINTER_LOG GGML_BACKEND_PATH

# check NAME COMMAND...: the end of the command's output is shown if it fails.
check() {
    if ("${@:2}") >"$scratch/log" 2>&1 </dev/null; then
        passed=$((passed + 1))
        echo "$1: OK"
    else
        failed=$((failed + 1))
        echo "$1: FAIL"
        tail -n 15 "$scratch/log" | cut -c 1-300 | sed 's/^/    /'
    fi
}

skip() {
    skipped=$((skipped + 1))
    echo "$1: SKIPPED, $2"
}

# For what cannot run anywhere, and so does not fail CI.
skip_by_design() {
    left_out=$((left_out + 1))
    skip "$@"
}

same() {
    [[ -n $1 && $1 == "$2" ]] || { printf 'found:    %s\nexpected: %s\n' "$1" "$2" && false; }
}

finish() {
    local skips=", $skipped skipped"
    ((skipped > left_out)) || skips+=" by design"
    ((skipped)) || skips=
    echo "$passed passed, $failed failed$skips"
    exit $((failed > 0))
}
