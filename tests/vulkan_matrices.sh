#!/usr/bin/env bash
# Tests the cooperative-matrix kernels with a recent lavapipe, glslc and validation layers, which micromamba installs
# unless MATRIX_PREFIX names a prefix that has them. Every kernel is compiled, and the staged ones run. FULL=1 adds the
# kernels on fragments, over a model of them, and the suite's cases. COMPILE_ONLY=1 runs nothing.
# usage: vulkan_matrices.sh BUILD
# shellcheck disable=SC2317 # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

prefix=${MATRIX_PREFIX:-$build/lavapipe}
if [[ ! -x $prefix/bin/glslc ]]; then
    command -v micromamba >/dev/null || { skip "cooperative matrices" "set MATRIX_PREFIX, or install micromamba" && finish; }
    check "installing lavapipe and glslc" micromamba create -y -p "$prefix" --override-channels -c conda-forge \
        'mesa-lavapipe>=26.2' 'shaderc>=2024' vulkan-validation-layers
    ((failed == 0)) || finish
fi
VK_ICD_FILENAMES=$(echo "$prefix"/share/vulkan/icd.d/lvp_icd.*.json)
export VK_ICD_FILENAMES PATH=$prefix/bin:$PATH SINTER_DEVICES=vulkan SINTER_VULKAN_MATRICES=1

# usage: doctor_says PATTERN [VARIABLE=VALUE...]
doctor_says() {
    env "${@:2}" "$build/sinter" doctor >"$scratch/report"
    cat "$scratch/report" && grep -Eq "cooperative_matrices: $1" "$scratch/report"
}

old_glslc_is_named() {
    printf '#!/bin/sh\n[ "$*" = --version ] && echo shaderc 2023.2-1 || exec "%s" "$@"\n' "$prefix/bin/glslc" \
        >"$scratch/glslc"
    chmod +x "$scratch/glslc" && doctor_says 'off, as glslc is too old' PATH="$scratch:$PATH"
}

# The loader finds the layer's library by name alone.
validated() {
    local status=0
    VK_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d LD_LIBRARY_PATH=$prefix/lib VK_LOADER_DEBUG=layer \
        VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1 "$@" >"$scratch/output" 2>&1 || status=$?
    ! grep -E -A 2 'FAIL|Validation (Error|Warning)|SYNC-HAZARD' "$scratch/output" && ((status == 0)) &&
        grep -q 'Insert instance layer.*VK_LAYER_KHRONOS_validation' "$scratch/output"
}

# The kernel cache keeps each source, which shows what ran. The probe has two kernels of its own.
suite_uses_them() {
    SINTER_CACHE_DIR=$scratch/$1 "$build/test-backend-ops" -b vulkan0 -o "$@" &&
        (($(grep -l coopMatMulAdd "$scratch/$1"/* | wc -l) > 2))
}

full=$([[ ${FULL:-} != 1 ]] || echo --full)
check "they compile for other cards" "$build/test-vulkan_compile" ${full:+"$full"}
[[ ${COMPILE_ONLY:-} != 1 ]] || finish
check "the probe passes" doctor_says '[0-9]+x[0-9]+x[0-9]+$'
check "they can be turned off" doctor_says 'off, as SINTER_VULKAN_MATRICES' SINTER_VULKAN_MATRICES=0
check "a software device goes without" doctor_says 'off, as this is a software' SINTER_VULKAN_MATRICES=
check "an old glslc is named" old_glslc_is_named
if [[ -z $full ]]; then
    check "the staged kernels' ranges, splits and fall-backs" validated "$build/test-vulkan_matrices" --staged
    finish
fi
check "ranges, splits and fall-backs" validated "$build/test-vulkan_matrices"
check "products" suite_uses_them MUL_MAT,MUL_MAT_ADD,MUL_MAT_ROPE_SET_ROWS
check "experts" suite_uses_them MUL_MAT_ID,GPT_OSS_EXPERTS --cores 132
check "convolutions, at the lowest limits" suite_uses_them CONV_2D --wide-index --shared-bytes 16384
check "attention" suite_uses_them FLASH_ATTN_EXT
finish
