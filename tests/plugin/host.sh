# shellcheck shell=bash
# Finds or installs what the plugin's tests need. Sourced by run.sh, which sets $work and $here.
# Each function prints its answer, or else fails and leaves the reason in $work/setup.log.

llama_version=9222

is_host() {
    [[ -x $1/bin/llama-completion && -f $1/include/llama.h && -f $1/lib/libggml-base.so.0 ]]
}

# The prefix of a llama.cpp that has its tools, headers and shared libraries.
find_host() {
    local tool
    if [[ -n ${LLAMA_PREFIX:-} ]]; then
        is_host "$LLAMA_PREFIX" && realpath "$LLAMA_PREFIX" && return
        echo "LLAMA_PREFIX lacks bin/llama-completion, include/llama.h or lib/libggml-base.so.0" >"${work:?}/setup.log"
        return 1
    fi
    if tool=$(command -v llama-completion) && is_host "$(dirname "$tool")/.."; then
        realpath "$(dirname "$tool")/.."
        return
    fi
    if ! is_host "$work/llama" && ! command -v micromamba >/dev/null; then
        echo "set LLAMA_PREFIX, or install micromamba" >"$work/setup.log"
        return 1
    fi
    is_host "$work/llama" ||
        micromamba create -y -p "$work/llama" --override-channels -c conda-forge "llama.cpp=$llama_version=cpu*" \
            >"$work/setup.log" 2>&1 || return 1
    echo "$work/llama"
}

convert_model() {
    local python=python3
    if ! python3 -c 'import gguf, huggingface_hub' 2>/dev/null; then
        python=$work/python/bin/python
        python3 -m venv "$work/python" && "$python" -m pip install -q -r "${here:?}/requirements.txt" || return 1
    fi
    "$python" "$here/convert.py" "$1"
}

# The path of the test model with these weights, such as f16 or q4_k_m. The second argument is the host's prefix.
find_model() {
    local folder=${MODEL_DIR:-$work/models}
    local path=$folder/smol-$1.gguf source
    if [[ ! -f $path && $1 == f16 ]]; then
        mkdir -p "$folder"
        convert_model "$path.part" >"$work/setup.log" 2>&1 && mv "$path.part" "$path" || return 1
    elif [[ ! -f $path ]]; then
        source=$(find_model f16 "$2") || return 1
        "$2/bin/llama-quantize" "$source" "$path.part" "$1" >"$work/setup.log" 2>&1 && mv "$path.part" "$path" ||
            return 1
    fi
    echo "$path"
}
