#!/usr/bin/env bash
# Runs `sinter doctor` on machines that the stand-in libraries describe, and on kernel caches in every state.
# usage: start_up.sh BUILD
# shellcheck disable=SC2119,SC2120 # arguments reach some functions only through check
set -uo pipefail
build=$(realpath "$1")
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
passed=0 failed=0
export SINTER_DEVICES=cuda SINTER_CACHE_DIR=$work/cache CUDA_HOME=$work LD_LIBRARY_PATH=$work/lib64

check() {
    if "${@:2}"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "$1: FAIL"
        sed 's/^/    /' "$work/report"
    fi
}

# Takes toolkit versions, and "driver". An empty file cannot be loaded, and hides the machine's real library: from the
# loader, and from Sinter's own search, which ends at the first file that it finds.
install() {
    rm -rf "${work:?}/lib64" "$work/cache" && mkdir "$work/lib64"
    touch "$work"/lib64/{libcuda.so.1,libnvrtc.so.12,libnvrtc.so.13}
    for part in "$@"; do
        cp "$build/stand-ins/$part"/* "$work/lib64"
    done
}

# usage: doctor_says STATUS PATTERN [VARIABLE=VALUE...] [WRAPPER...]
doctor_says() {
    local status=0
    env "${@:3}" "${sinter:-$build/sinter}" doctor 2>&1 | cat >"$work/report" || status=$?
    ((status == $1)) && grep -Eq "$2" "$work/report"
}

versions() {
    install 13000
    check "no driver" doctor_says 1 'no NVIDIA driver'
    check "no driver leaves the CPU" doctor_says 0 'offered: cpu$' SINTER_DEVICES=cuda,cpu
    install driver
    check "no card" doctor_says 1 'finds no card' STAND_IN_CARD=0
    check "no NVRTC" doctor_says 1 'NVRTC .* was not found: install'
    check "an unusable card is a failure though the CPU works" \
        doctor_says 1 'no back end can use Stand-in card' SINTER_DEVICES=cuda,cpu
    install driver 13000
    check "CUDA 13" doctor_says 0 'NVRTC 13.0 -arch=sm_86'
    check "the library's file is named" grep -q "libnvrtc.so.13: .*/lib64/libnvrtc.so.13" "$work/report"
    check "a driver a major version behind" doctor_says 1 'CUDA 12.2, .* NVRTC 13.0: update' STAND_IN_DRIVER=12020
    check "a card that NVRTC dropped" doctor_says 1 'sm_61, and NVRTC 13.0 .* install a CUDA 12' STAND_IN_CARD=61
    check "a card that every NVRTC dropped" doctor_says 1 'sm_35, .* use Vulkan or OpenCL' STAND_IN_CARD=35
    check "a kernel that faults" doctor_says 1 'illegal memory access.*RMS_NORM, MUL' STAND_IN_KERNELS=fault
    check "a kernel that does nothing" doctor_says 1 'probe kernel gave' STAND_IN_KERNELS=idle
    install driver 12030
    check "a driver a minor version behind" doctor_says 0 'NVRTC 12.3 -arch=sm_86' STAND_IN_DRIVER=12020
    check "a driver a major version ahead" doctor_says 0 'NVRTC 12.3 -arch=sm_86'
    check "a driver for CUDA 11" doctor_says 1 'CUDA 11.8, and Sinter needs 12' STAND_IN_DRIVER=11080
    check "a card newer than NVRTC" doctor_says 0 'arch=compute_90 ' STAND_IN_CARD=120
    install driver 12030 13000
    check "two toolkits: the newer" doctor_says 0 'NVRTC 13.0'
    check "two toolkits: the older for an old card" doctor_says 0 'NVRTC 12.3 -arch=sm_61' STAND_IN_CARD=61
    check "two toolkits: the older for an old driver" doctor_says 0 'NVRTC 12.3' STAND_IN_DRIVER=12040
}

# usage: takes_nvrtc TOOLKIT FOLDER PROGRAM_FOLDER [VARIABLE=VALUE...]     Both folders are under $place.
takes_nvrtc() {
    local sinter=$place/$3/sinter
    rm -rf "$place" && mkdir -p "$place/$2" "$place/$3" && cp "$build/stand-ins/$1"/* "$place/$2" &&
        cp "$build/sinter" "$sinter" && chmod "${mode:-755}" "$place/$2" && chown "${owner:-$EUID}" "$place/$2" &&
        (cd "$place" && doctor_says 0 'probe: passed' -u VIRTUAL_ENV -u CONDA_PREFIX CUDA_HOME=/none "${@:4}") &&
        grep -Fq ": $place/$2/libnvrtc.so" "$work/report"
}

passes_over() {
    ! takes_nvrtc "$@" && grep -q '^cuda' "$work/report"
}

places() {
    local place="$work/[a] {b,c} *" packages=lib/python3.12/site-packages old=nvidia/cuda_nvrtc/lib new=nvidia/cu13/lib
    install driver
    check "NVRTC in a toolkit" takes_nvrtc 13000 cuda/lib64 bin CUDA_HOME="$place/cuda"
    ((EUID)) || owner=12345 check "NVRTC in another user's toolkit" takes_nvrtc 13000 cuda/lib64 bin CUDA_HOME="$place/cuda"
    check "NVRTC 12 beside the wheel" takes_nvrtc 12030 $old ggml_sinter/bin STAND_IN_DRIVER=12040
    check "NVRTC 13 beside the wheel" takes_nvrtc 13000 $new ggml_sinter/bin
    check "NVRTC in a checkout" takes_nvrtc 12030 .tools/nvrtc/$old build STAND_IN_DRIVER=12040
    check "NVRTC in Sinter's prefix" takes_nvrtc 13000 lib bin
    check "NVRTC in a virtual environment" takes_nvrtc 13000 env/$packages/$new bin VIRTUAL_ENV="$place/env"
    check "NVRTC from conda" takes_nvrtc 13000 env/lib bin CONDA_PREFIX="$place/env"
    check "NVRTC from pip under conda" takes_nvrtc 13000 env/$packages/$new bin CONDA_PREFIX="$place/env"
    check "NVRTC from pip --user" takes_nvrtc 13000 home/.local/$packages/$new bin HOME="$place/home"
    check "no NVRTC from the current directory" passes_over 13000 lib far/away/bin CONDA_PREFIX=. CUDA_HOME=
    mode=777 check "no NVRTC from a folder that all may write" passes_over 13000 $new ggml_sinter/bin
    ((EUID)) || owner=12345 check "no NVRTC from another user's folder" passes_over 13000 $new ggml_sinter/bin
}

# shellcheck disable=SC2016 # the name must reach the program as it is written
json_keeps_names_as_text() {
    local name=$'"\\ %s%n $(x)\n\t\xc3\xa9 \xff' directory=$work/'a "b" $(c) -o;'
    STAND_IN_NAME=$name SINTER_CACHE_DIR=$directory "$build/sinter" doctor --json >"$work/report" &&
        compgen -G "$work/a*/*.sinter-kernel" >/dev/null && python3 -c '
import json, sys
report = json.load(open(sys.argv[1], encoding="utf-8"))
assert report["cuda"]["cuda0"]["description"] == "\"\\ %s%n $(x)\n\t\xe9 \xff" and report["healthy"] is True
assert report["cache"]["directory"] == sys.argv[2]' "$work/report" "$directory"
}

compiles() {
    doctor_says 0 'probe: passed$' "$@"
}

reads_the_cache() {
    doctor_says 0 'probe: passed, from the cache' "$@"
}

# Runs the command on every entry. The next start must compile, and the one after it must not.
recovers_from() {
    find "$work/cache" -name '*.sinter-kernel' -exec "$@" {} \; && compiles && reads_the_cache
}

cache_is_private() {
    [[ $(stat -c %a "$work/cache" "$work"/cache/* | sort -u | xargs) == "600 700" ]]
}

eight_cold_processes_agree() {
    local process processes=() right=0
    rm -rf "$work/cache"
    for _ in {1..8}; do
        "$build/sinter" doctor >/dev/null &
        processes+=($!)
    done
    for process in "${processes[@]}"; do
        wait "$process" && right=$((right + 1))
    done
    ((right == 8)) && [[ -z $(find "$work/cache" -type f ! -name '*.sinter-kernel') ]] && reads_the_cache
}

# The files are sparse, and take no room.
cache_is_bounded() {
    rm -f "$work"/cache/*
    local age=3 file
    for file in other oldest.sinter-kernel.partly old.sinter-kernel recent.sinter-kernel; do
        truncate -s 300M "$work/cache/$file" && touch -d "$((age--)) days ago" "$work/cache/$file"
    done
    compiles && [[ $(cd "$work/cache" && echo o* r*) == "other recent.sinter-kernel" ]] && reads_the_cache
}

# shellcheck disable=SC2016 # the inner shells expand their own arguments
caches() {
    local as_a_user=()
    ((EUID)) || as_a_user=(setpriv --bounding-set=-dac_override --inh-caps=-dac_override)
    install driver 13000
    umask 000
    check "a cold cache" compiles
    check "a warm cache" reads_the_cache
    check "a private cache" cache_is_private
    check "a truncated entry" recovers_from truncate -s -1
    check "an empty entry" recovers_from truncate -s 0
    check "a changed byte" recovers_from sh -c 'printf x | dd of="$0" bs=1 seek=$(($(stat -c %s "$0") - 100)) conv=notrunc status=none'
    check "an entry that others may write" recovers_from chmod o+w
    check "a pipe in an entry's place" recovers_from sh -c 'rm "$0" && mkfifo "$0"'
    check "a new driver keeps the kernels" reads_the_cache STAND_IN_DRIVER=13010
    check "another architecture" compiles STAND_IN_CARD=80
    check "eight cold processes" eight_cold_processes_agree
    check "a bounded cache" cache_is_bounded
    chmod a-w "$work/cache"
    check "a warm, read-only cache" reads_the_cache "${as_a_user[@]}"
    check "a cold, read-only cache" doctor_says 0 'writable: false' STAND_IN_CARD=89 "${as_a_user[@]}"
    chmod u+w "$work/cache" && rm "$work"/cache/*
    check "a full disk" compiles bash -c 'trap "" XFSZ && ulimit -f 1 && exec "$@"' -
    check "a full disk leaves no file" rmdir "$work/cache"
    check "a file in the cache's place" compiles SINTER_CACHE_DIR=/dev/null/cache
    check "no home" doctor_says 0 'set HOME or SINTER_CACHE_DIR' -u SINTER_CACHE_DIR -u XDG_CACHE_HOME -u HOME
    check "names and paths stay text" json_keeps_names_as_text
}

missing_glslc() {
    if SINTER_DEVICES=vulkan "$build/sinter" doctor >"$work/report"; then
        check "no glslc" doctor_says 1 'problem: .*glslc' SINTER_DEVICES=vulkan PATH="$work"
    fi
}

mistakes_fail() {
    ! "$build/sinter" && ! "$build/sinter" nurse && ! "$build/sinter" doctor --xml
} 2>"$work/report"

versions
places
caches
missing_glslc
check "a mistaken command" mistakes_fail
echo "$passed passed, $failed failed"
((failed == 0))
