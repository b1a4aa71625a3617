#!/usr/bin/env bash
# Tests examples/classify.c on a published ResNet-18, against timm's logits for a drawn picture, which are kept below.
# FULL=1 installs timm and PyTorch (1.3 GB), and compares every logit: for a photograph too, on every device, and for
# ResNet-50.
# usage: classify.sh BUILD
# shellcheck disable=SC2317  # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

small=timm/resnet18.a1_in1k deep=timm/resnet50.a1_in1k
timm=$work/timm rings=$scratch/rings.ppm cat=$scratch/cat.ppm
cat >"$scratch/kept" <<'END'
 33.7%   -0.81817  mixing bowl
 24.6%   -1.13445  croquet ball
  4.1%   -2.93365  maze, labyrinth
  3.7%   -3.03047  joystick
  3.4%   -3.11875  coil, spiral, volute, whorl, helix
  1.6%   -3.87615  theater curtain, theatre curtain
  1.4%   -3.98632  loudspeaker, speaker, speaker unit, loudspeaker system, speaker system
  1.4%   -3.99952  frying pan, frypan, skillet
END

find_resnet() {
    local path=${MODEL_DIR:-$work/models}/${1#*/}.gguf
    alone resnet make_once "$path" with_packages examples/convert_resnet.py "$1" "$path.part" && echo "$path"
}

install_timm() {
    [[ -f $timm/ready ]] || micromamba create -y -p "$timm" --override-channels -c conda-forge \
        'pytorch=*=cpu_generic*' 'torchvision=*=cpu*' timm scikit-image >"$work/setup.log" 2>&1 && touch "$timm/ready"
}

ask_timm() {
    "$timm/bin/python" tests/timm_classify.py "$@"
}

# agrees LIMIT EXPECTED FOUND: the first class is the same, and the logits' error is as the numerical contract has it.
agrees() {
    awk -v limit="$1" '{ logit = $2; $1 = $2 = ""; name = $0 " " seen[FILENAME, $0]++ }
        FNR == 1 { first[FNR == NR] = name }
        FNR == NR { wanted[name] = logit; squares += logit ^ 2; missing++; next }
        name in wanted { differences += (logit - wanted[name]) ^ 2; missing-- }
        END { if (!squares) exit 1
              print "error " differences / squares ", " missing " classes missing; first:" first[0] " and" first[1]
              exit !(differences <= limit * squares && !missing && first[0] == first[1]) }' "$2" "$3"
}

# classifies DEVICE MODEL IMAGE EXPECTED: the CPU works in F32 throughout, but other devices may narrow products.
classifies() {
    "$build/classify" -d "$1" -n 1000 "$2" "$3" >"$scratch/found" && ! grep nan "$scratch/found" -w &&
        agrees "$([[ $1 == cpu ]] && echo 1e-7 || echo 5e-3)" "$4" "$scratch/found"
}

# refuses MESSAGE ARGUMENTS...
refuses() {
    local said status=0
    said=$("$build/classify" -d cpu "${@:2}" 2>&1) || status=$?
    echo "status $status: $said"
    [[ $status == 1 && $said == "classify: "*"$1"* && $said != *$'\n'* ]]
}

python3 -c 'import sys
pixels = ((x * x + y * y) // (24 + 8 * c) % 256 for y in range(-200, 130) for x in range(-120, 160) for c in range(3))
sys.stdout.buffer.write(b"P6\n# rings\n280 330\n255\n" + bytes(pixels))' >"$rings"
check "a mistaken count" refuses "number of classes, not '0'" -n 0 README.md "$rings"
check "not GGUF" refuses "is not a GGUF file" README.md "$rings"
if ! model=$(find_resnet "$small"); then
    skip "the real model" "$(tail -n 1 "$work/setup.log")"
    finish
fi
check "the logits are timm's" classifies cpu "$model" "$rings" "$scratch/kept"
check "not PPM" refuses "is not a binary PPM" "$model" README.md
head -c 1000 "$rings" >"$scratch/cut.ppm"
check "a truncated image" refuses "is truncated" "$model" "$scratch/cut.ppm"
[[ ${FULL:-} == 1 ]] || finish

if ! alone timm install_timm || ! deep_model=$(find_resnet "$deep"); then
    skip "the comparison with timm" "$(tail -n 1 "$work/setup.log")"
    finish
fi
ask_timm --cat "$cat"
ask_timm "$small" "$rings" >"$scratch/rings"
ask_timm "$small" "$cat" >"$scratch/cat"
ask_timm "$deep" "$cat" >"$scratch/deep"
check "timm still gives the logits that are kept" agrees 1e-7 "$scratch/kept" "$scratch/rings"
check "the photograph is of a cat" grep -w cat <(head -n 1 "$scratch/cat")
check "ResNet-50's logits are timm's" classifies cpu "$deep_model" "$cat" "$scratch/deep"
for device in cpu cuda0 vulkan0 opencl0; do
    if said=$("$build/rms_norm_mul" "$device" 2>&1); then
        check "so are ResNet-18's on $device" classifies "$device" "$model" "$cat" "$scratch/cat"
    elif [[ $device == cuda0 ]]; then
        skip_by_design "$device" "$said"
    else
        skip "$device" "$said"
    fi
done
finish
