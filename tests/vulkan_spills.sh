#!/usr/bin/env bash
# Compiles a layer's kernels for AMD's cards with Mesa's driver, which needs no card, and fails if one spills registers.
# usage: vulkan_spills.sh BUILD      FULL=1 takes four chips and three batch sizes
# shellcheck disable=SC2317 # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

driver=$(compgen -G '/usr/share/vulkan/icd.d/radeon_icd*.json' | head -n 1)
[[ -n $driver ]] || { skip "spills on AMD's cards" "Mesa's Radeon driver is not installed" && finish; }

spills_nothing() {
    VK_ICD_FILENAMES=$driver RADV_FORCE_FAMILY=$1 RADV_DEBUG=shaderstats,nocache "$build/test-vulkan_spills" "${tokens[@]}" 2>&1 |
        awk '/^case: / { scene = $2 }
             /^kernel: / { kernel = $0 }
             /^FAIL/ { print }
             /^Spilled VGPRs:/ { compiled++; if ($3) { print $0, "in", kernel, "of", scene; spilt++ } }
             END { exit spilt || !compiled }'
}

# RDNA 3 is left out, as Debian 12's compiler gives a thread there only 144 of its 256 registers.
families=(polaris10) tokens=(4)
((${FULL:-0})) && families+=(raven navi10 navi21) tokens+=(1 512)
for family in "${families[@]}"; do
    check "no spills on $family" spills_nothing "$family"
done
finish
