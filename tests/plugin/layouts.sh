#!/usr/bin/env bash
# Compares the plugin's layouts with the private headers of a ggml from each era, as Python packages ship them.
# usage: layouts.sh BUILD
# shellcheck disable=SC2317 # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/../tally.sh"

# usage: agrees_with GGML [FLAG...]
agrees_with() {
    "${CC:-cc}" -std=c11 -D_GNU_SOURCE -I. -Iinclude -isystem "$1/include" -isystem "$1/src" "$here/layouts.c" \
        "${@:2}" -o "$scratch/layouts" && "$scratch/layouts"
}

# Build 9222's package has no private headers, and no release here holds its ggml 0.12.
for release in 0.3.24:0.13 0.3.36:0.25.3 "$current_package:1.0"; do
    if source=$(find_source "${release%:*}"); then
        check "ggml ${release#*:}" agrees_with "$source/ggml"
    else
        skip "ggml ${release#*:}" "$(tail -n 1 "$work/setup.log")"
    fi
done
# The first has the ggml of conda-forge's whisper.cpp. stable-diffusion.cpp lengthens names, to 128 bytes and now 160.
for release in 0.4.3:5:64 0.4.7:8:128 0.4.7:8:160; do
    IFS=: read -r package patch name <<<"$release"
    if source=$(find_diffusion_source "$package"); then
        check "ggml 0.9.$patch, names of $name" agrees_with "$source/ggml" "-DGGML_0_9=$patch" "-DGGML_MAX_NAME=$name"
    else
        skip "ggml 0.9.$patch" "$(tail -n 1 "$work/setup.log")"
    fi
done
finish
