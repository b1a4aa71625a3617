#!/usr/bin/env bash
# Runs every linter, and fails if any does. `scripts/setup.sh --lint` installs them.
# usage: lint.sh COMPILER_FLAGS...
#        lint.sh --format            rewrites the sources instead
set -uo pipefail
cd "$(dirname "$0")/.." || exit
PATH=$PWD/.tools/python/bin:$PATH

files() {
    git ls-files --cached --others --exclude-standard -- "$@"
}
mapfile -t c_text < <(files '*.c' '*.h' '*.kernel')
mapfile -t python < <(files '*.py')
mapfile -t shell < <(files '*.sh' .ci/run)

# Formatting and findings differ between releases, so the release is fixed.
if [[ ${1:-} == --format ]]; then
    python3 scripts/needs.py --write && clang-format-14 -i "${c_text[@]}" && ruff format --quiet "${python[@]}"
    exit
fi

# The plugin's tests need a ggml host's headers, so their own script compiles them.
each_c_file() {
    files '*.c' ':!tests/plugin' ':!bench/ggml' ':!*/windows/*' | xargs -P "$(nproc)" -I FILE "$@"
}

each_windows_file() {
    files '*/windows/*.c' | xargs -P "$(nproc)" -I FILE "$@"
}

failed=()
check() {
    echo "lint: $1"
    "${@:2}" || failed+=("$1")
}
check clang-format clang-format-14 --dry-run --Werror "${c_text[@]}"
check "templates' needs" python3 scripts/needs.py
check shellcheck shellcheck "${shell[@]}"
check ruff ruff check --quiet "${python[@]}"
check "ruff format" ruff format --quiet --check "${python[@]}"
check mypy mypy --strict --no-error-summary "${python[@]}"
check warnings each_c_file "${CC:-cc}" "$@" -Werror -fsyntax-only FILE
# Without carets, clang does not count aloud the warnings that it hid in system headers.
# A third of the analyzer's usual budget for each function saves minutes on the unrolled kernels.
check clang-tidy each_c_file clang-tidy-14 --quiet FILE -- "$@" -fno-caret-diagnostics \
    -Xclang -analyzer-config -Xclang max-nodes=75000
read -ra windows_flags <<<"${WINDOWS_FLAGS:?make lint sets it}"
check "clang-tidy for Windows" each_windows_file clang-tidy-14 --quiet FILE -- "$@" "${windows_flags[@]}" -fno-caret-diagnostics

if ((${#failed[@]})); then
    echo "lint failed: ${failed[*]}"
    exit 1
fi
