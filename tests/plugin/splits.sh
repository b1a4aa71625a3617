# shellcheck shell=bash
# A model's layers shared between devices, judged by their logits. Sourced by run.sh.
# shellcheck disable=SC2317  # the tests are called through `check`

# splits_rightly MODEL NAME=LAYERS,...: each device holds its share of the cache, and several are pipelined.
splits_rightly() {
    local name said=${work:?}/split.log
    meets_logits_contract "$2" "$1" 2>"$said" || { cat "$said" >&2 && return 1; }
    for name in ${2//,/ }; do
        grep -aq " ${name%=*}[][0-9.:]* KV buffer size" "$said" || { echo "$name has no layer" && return 1; }
    done
    [[ $2 != *,* ]] || grep -aq 'pipeline parallelism enabled' "$said" || { echo "not pipelined" && return 1; }
}

# The port that a process listens on, once it does.
port_of() {
    local inode port
    while kill -0 "$1"; do
        for inode in $(readlink "/proc/$1"/fd/* | sed -n 's/^socket:\[\(.*\)\]$/\1/p'); do
            port=$(awk -v inode="$inode" '$4 == "0A" && $10 == inode { print substr($2, 10) }' /proc/net/tcp)
            [[ -z $port ]] || { echo $((16#$port)) && return; }
        done
        sleep 0.1
    done
    return 1
}

# serves_over_rpc MODEL DEVICE DEVICE LAYERS: the client is offered no Sinter device of its own.
serves_over_rpc() (
    local device name servers=() addresses=
    trap 'kill "${servers[@]}"' EXIT
    for device in "$2" "$3"; do
        name=${device#SINTER_}
        SINTER_DEVICES=${name,,} "$work/rpc-server" "${GGML_RPC_LIBRARY:?}" "$device" 127.0.0.1:0 >&2 &
        servers+=($!)
        addresses+=${addresses:+,}127.0.0.1:$(port_of $!) || return 1
    done
    GGML_BACKEND_PATH='' RPC_SERVERS=$addresses meets_logits_contract "RPC0=$4,RPC1=$((${layers:?} - $4))" "$1"
)

# Each other device takes one layer, as a software device needs minutes for them all.
test_splits() {
    local model=$1 device shares='' others=0
    export SINTER_DEVICES=cpu,cuda,opencl,vulkan
    for device in $(cut -d: -f1 <<<"${all_devices:?}" | grep -vx SINTER_CPU | xargs); do
        # PoCL takes a minute to compile even that.
        [[ $device == SINTER_OPENCL* && ${FULL:-} != 1 ]] && is_software "$device" && continue
        shares+=$device=1, others=$((others + 1))
    done
    ((others == 0)) || check "layers split over ${shares//=1,/ and }SINTER_CPU" \
        splits_rightly "$model" "${shares}SINTER_CPU=$((layers - others))"
    SINTER_DEVICES=cpu check "layers split over the host's CPU and SINTER_CPU" splits_rightly "$model" SINTER_CPU=15
    [[ ${FULL:-} == 1 ]] || return 0

    # Asking for it by number makes ggml offer a software device too.
    if GGML_VK_VISIBLE_DEVICES=0 "${host:?}/bin/llama-completion" --list-devices 2>&1 | grep -a '^ *Vulkan0: ' >/dev/null; then
        GGML_VK_VISIBLE_DEVICES=0 SINTER_DEVICES=cpu check "layers split over ggml's Vulkan0 and SINTER_CPU" \
            splits_rightly "$model" "Vulkan0=1,SINTER_CPU=$((layers - 1))"
    else
        echo "skip  a split with ggml's Vulkan back end: the host has none"
    fi
    if [[ -n ${GGML_RPC_LIBRARY:-} ]]; then
        device=${shares%%=*}
        check "two RPC servers on SINTER_CPU" serves_over_rpc "$model" SINTER_CPU SINTER_CPU 15
        [[ -z $device ]] || check "RPC servers on $device and SINTER_CPU" serves_over_rpc "$model" "$device" SINTER_CPU 1
    else
        echo "skip  RPC servers: GGML_RPC_LIBRARY does not name ggml's RPC back end"
    fi
}
