#!/usr/bin/env bash
# Tests the plugin in stable-diffusion-cpp-python, which has ggml 0.9.8 and longer names inside its own library.
# pip compiles it once, which takes minutes.
# usage: diffusion.sh BUILD
# shellcheck disable=SC2317 # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/../tally.sh"

unset MAKEFLAGS MAKELEVEL
release=0.4.7 packages=$work/diffusion-package
library=$packages/stable_diffusion_cpp/lib upscale=(python3 tests/python/upscale.py)
export SINTER_DEVICES=cpu

install_package() {
    [[ -d $packages ]] || CMAKE_ARGS='-DCMAKE_CXX_FLAGS_RELEASE=-O0 -DCMAKE_C_FLAGS_RELEASE=-O1' \
        with_packages -m pip install -q --target "$packages" "stable-diffusion-cpp-python==$release" numpy
}

# usage: computes COMMAND...     The profile shows that the convolutions were Sinter's.
computes() {
    rm -f "$scratch/profile.txt"
    SINTER_PROFILE=$scratch/profile.txt "$@" "$scratch/pixels.npy" && grep -E 'MUL_MAT|CONV_2D' "$scratch/profile.txt"
}

an_earlier_delta_rule_is_declined() {
    [[ $(as_release 0.9.7 "$scratch/host-tests" SINTER_CPU) == *"declined GATED_DELTA_NET: its states may be"* ]]
}

the_doctor_examines_it() {
    "$build/sinter" doctor python3 | grep -A 3 '^  stable-diffusion-cpp-python:' | grep 'works: true'
}

if ! install_package >"$work/setup.log" 2>&1 || ! source=$(find_diffusion_source "$release"); then
    skip stable-diffusion-cpp-python "$(tail -n 1 "$work/setup.log")"
    finish
fi
check "slices, ops and transfers" passes_host_tests -DGGML_0_9=8 -DGGML_MAX_NAME=128 -isystem "$source/ggml/include" \
    -L"$library" "-Wl,-rpath,$library" -lstable-diffusion
check "an earlier delta rule is declined" an_earlier_delta_rule_is_declined
export PYTHONPATH=$packages:$PWD/python
check "the doctor examines it" the_doctor_examines_it
check "its own CPU back end upscales an image" "${upscale[@]}" "$scratch/pixels.npy"
check "sinter run gives those pixels" computes "$build/sinter" run "${upscale[@]}"
check "so does enable(), with direct convolutions" \
    computes env GGML_BACKEND_PATH="$build/libggml-sinter.so" "${upscale[@]}" --enable --direct
finish
