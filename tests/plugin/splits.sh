# shellcheck shell=bash
# More than one device: pipelines, memory figures, and a model's layers shared out. Sourced by run.sh.
# shellcheck disable=SC2317  # the tests are called through `check`

free_memory_is_counted_once() {
    local total
    total=$(awk '/^MemTotal:/ { print int($2 / 1024) }' /proc/meminfo)
    grep -E '^SINTER_CPU: |llvmpipe|pthread-|cpu-' <<<"${all_devices:?}" | sed 's/.* \([0-9]*\) MiB free)$/\1/' |
        awk -v total="$total" '{ sum += $1 } END { print sum " of " total " MiB"; exit !(sum > 0 && sum <= total) }'
}

test_several_devices() {
    local names
    export SINTER_DEVICES=${back_ends:?}
    mapfile -t names < <(cut -d: -f1 <<<"$all_devices")
    check "devices in the host's memory share it out" free_memory_is_counted_once
    ((${#names[@]} < 2)) || check "batches pass through ${names[*]}" "${files:?}/pipeline" "${names[@]}"
}

on_three_cards() {
    on_stand_ins env SINTER_DEVICES=cuda STAND_IN_CARDS=3 "$@"
}

# sums_are_by WHO [VARIABLE=VALUE]...
sums_are_by() {
    [[ $(on_three_cards "${@:2}" "$files/all-reduce" SINTER_CUDA{2,0,1}) == "the $1 sums" ]]
}

a_failed_sum_loses_every_card() {
    ! on_three_cards STAND_IN_NCCL=fails-later "$files/all-reduce" SINTER_CUDA{2,0,1} >"$files/split.log" 2>&1 &&
        [[ $(grep -ac 'SINTER_CUDA. could not write a tensor: ncclAllReduce' "$files/split.log") -eq 3 ]]
}

test_three_cards() {
    local way
    check "three cards overlap their batches" on_three_cards "$files/pipeline" SINTER_CUDA{0,1,2}
    for way in none lossy; do
        check "cards whose peer access is $way copy without it" \
            on_three_cards STAND_IN_PEERS=$way "$files/pipeline" SINTER_CUDA{0,1,2}
    done
    check "NCCL adds up three cards' shares" sums_are_by plugin
    for way in STAND_IN_NCCL={refuses,fails,idle} SINTER_CUDA_PEERS=0; do
        check "with $way, the host adds them up" sums_are_by host "$way"
    done
    check "a sum that fails later loses every card" a_failed_sum_loses_every_card
}

# The stand-in cards refuse to allocate beyond their memory, which the second one's share of the model exceeds.
# Cards so small offer half of it, and keep the rest for scratch.
fits_two_small_cards() {
    local run=(on_stand_ins env SINTER_DEVICES=cuda STAND_IN_CARDS=2 STAND_IN_MEBIBYTES=140 "$host/bin/llama-completion"
        -dev "SINTER_CUDA0,SINTER_CUDA1" -m "$1" -c 256 -ub 32 -n 1 --temp 0 -no-cnv --no-warmup -v -p "One two")
    ! "${run[@]}" -fit off >"$files/llama.log" 2>&1 && grep -aq 'could not allocate' "$files/llama.log" || return 1
    "${run[@]}" -fit on --fit-target 8 >"$files/llama.log" 2>&1 && ! grep -a 'sinter: ' "$files/llama.log" &&
        [[ $(grep -ac 'SINTER_CUDA[01] model buffer size = *[5-9][0-9]\.' "$files/llama.log") -eq 2 ]] &&
        grep -ao 'offloaded .* layers' "$files/llama.log" | tail -n 1
}

# splits_rightly MODEL NAME=LAYERS,...: each device holds its share of the cache, and several are pipelined.
splits_rightly() {
    local name said=${files:?}/split.log
    meets_logits_contract "$2" "$1" 2>"$said" || { cat "$said" >&2 && return 1; }
    for name in ${2//,/ }; do
        grep -aq " ${name%=*}[][0-9.:]* KV buffer size" "$said" || { echo "$name has no layer" && return 1; }
    done
    [[ $2 != *,* ]] || grep -aq 'pipeline parallelism enabled' "$said" || { echo "not pipelined" && return 1; }
}

# shares_every_layer MODEL NAME+NAME...: once the first token has been planned, no later one is.
shares_every_layer() {
    local said=$files/split.log plans
    meets_logits_contract "$2" "$1" 2>"$said" || { cat "$said" >&2 && return 1; }
    grep -aq 'Meta.* KV buffer size' "$said" || { echo "the layers were not shared" && return 1; }
    mapfile -t plans < <(for tokens in 8 12; do
        SINTER_LOG=info "$files/logits" run "$1" "$2" "$files/ours.logits" $tokens 2>&1 | grep -ac ': planned '
    done)
    ((plans[0] > 0 && plans[0] == plans[1])) || { echo "8 and 12 tokens took ${plans[*]} plans" && return 1; }
}

# shares_experts ARCHITECTURE NAME+NAME...
shares_experts() {
    local model=$files/$1-moe.gguf
    "$host/bin/test-llama-archs" -a "$1" -s 1 -o "$files" >&2 &&
        "$files/logits" run "$model" exact "$files/moe.logits" 8 &&
        "$files/logits" run "$model" "$2" "$files/ours.logits" 8 && "$files/logits" compare "$files"/{moe,ours}.logits 1e-6
}

# experts_stay_with_the_host ARCHITECTURE: a software device takes no prompt, so the host's CPU has that pass's experts.
experts_stay_with_the_host() {
    local model=$files/$1-moe.gguf said=$files/split.log
    "$host/bin/test-llama-archs" -a "$1" -s 1 -o "$files" >&2 &&
        "$files/logits" run "$model" exact "$files/moe.logits" 32 &&
        ON_HOST=_exps SINTER_EXPERTS=1 SINTER_DEVICES=cpu GGML_SCHED_DEBUG=1 \
            "$files/logits" run "$model" SINTER_CPU "$files/ours.logits" 32 2>"$said" &&
        grep -aq 'SPLIT.*: SINTER_EXPERTS' "$said" && grep -aq 'SPLIT #[1-9].*: CPU' "$said" &&
        "$files/logits" compare "$files"/{moe,ours}.logits 1e-8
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

# start_servers DEVICE...: sets $servers and $addresses, and ends the servers with the subshell.
start_servers() {
    local device port
    servers=() addresses=''
    trap 'kill "${servers[@]}" 2>/dev/null' EXIT
    for device; do
        # The server cannot choose a free port itself.
        port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
        SINTER_DEVICES=$device "$host/bin/ggml-rpc-server" -d "$device" -H 127.0.0.1 -p "$port" >&2 &
        servers+=($!)
        addresses+=${addresses:+,}127.0.0.1:$(port_of $!) || return 1
    done
}

# serves_over_rpc MODEL DEVICE DEVICE LAYERS: the client is offered no Sinter device of its own.
serves_over_rpc() (
    start_servers "$2" "$3" && GGML_BACKEND_PATH='' GGML_RPC_LIBRARY=$host/bin/libggml-rpc.so RPC_SERVERS=$addresses \
        meets_logits_contract "RPC0=$4,RPC1=$((${layers:?} - $4))" "$1"
)

# The client ends at once, and the other server goes on to serve the next one.
outlives_a_killed_server() (
    local run=(env -u GGML_BACKEND_PATH GGML_NO_BACKTRACE=1 timeout 60 "$host/bin/llama-completion" -m "$1" -c 4096
        -ngl 99 -fit off --temp 0 -no-cnv --no-warmup -p "The capital of France is") text=$files/rpc.txt client ending
    ulimit -c 0
    start_servers SINTER_CPU SINTER_CPU && : >"$text" || return 1
    "${run[@]}" --rpc "$addresses" -dev RPC0,RPC1 -n 4000 --ignore-eos >"$text" 2>"$files/llama.log" &
    client=$!
    until grep -q Paris "$text"; do
        kill -0 "$client" && sleep 0.05 || return 1
    done
    kill -KILL "${servers[1]}"
    wait "$client"
    ending=$(kill -l $?)
    echo "the client ended by SIG$ending"
    { [[ $ending == PIPE ]] || grep -aq 'Remote RPC server crashed' "$files/llama.log"; } &&
        [[ $("${run[@]}" --rpc "${addresses%,*}" -dev RPC0 -n 3) == *Paris* ]]
)

# Each other device takes one layer, as a software device needs minutes for them all.
test_splits() {
    local model=$1 device shares='' others=0
    export SINTER_DEVICES=${back_ends:?}
    for device in $(cut -d: -f1 <<<"${all_devices:?}" | grep -vx SINTER_CPU | xargs); do
        # PoCL takes a minute to compile even that.
        [[ $device == SINTER_OPENCL* && ${FULL:-} != 1 ]] && is_software "$device" && continue
        shares+=$device=1, others=$((others + 1))
    done
    ((others == 0)) || check "layers split over ${shares//=1,/ and }SINTER_CPU" \
        splits_rightly "$model" "${shares}SINTER_CPU=$((layers - others))"
    SINTER_DEVICES=cpu check "layers split over the host's CPU and SINTER_CPU" \
        on_few_threads splits_rightly "$model" SINTER_CPU=15
    [[ -z ${current:-} ]] || check "experts in the host's memory" on_few_threads experts_stay_with_the_host gpt-oss
    if [[ -n ${current:-} ]]; then
        # The model has three KV heads, so one of four devices gets none.
        SINTER_DEVICES=cpu check "every layer is shared among four devices" \
            on_few_threads shares_every_layer "$model" SINTER_CPU+SINTER_CPU+SINTER_CPU+SINTER_CPU
        device=${shares%%=*}
        check "experts are shared between ${device:-SINTER_CPU} and SINTER_CPU" \
            on_few_threads shares_experts qwen3moe "${device:-SINTER_CPU}+SINTER_CPU"
    fi
    [[ ${FULL:-} == 1 ]] || return 0

    # Asking for it by number makes ggml offer a software device too.
    if GGML_VK_VISIBLE_DEVICES=0 "${host:?}/bin/llama-completion" --list-devices 2>&1 | grep -a '^ *Vulkan0: ' >/dev/null; then
        GGML_VK_VISIBLE_DEVICES=0 SINTER_DEVICES=cpu check "layers split over ggml's Vulkan0 and SINTER_CPU" \
            splits_rightly "$model" "Vulkan0=1,SINTER_CPU=$((layers - 1))"
    else
        echo "skip  a split with ggml's Vulkan back end: the host has none"
    fi
    if [[ -n ${current:-} ]]; then
        device=${shares%%=*}
        check "two RPC servers on SINTER_CPU" serves_over_rpc "$model" SINTER_CPU SINTER_CPU 15
        [[ -z $device ]] || check "RPC servers on $device and SINTER_CPU" serves_over_rpc "$model" "$device" SINTER_CPU 1
        check "an RPC server is killed in mid-run" outlives_a_killed_server "$model"
    fi
}
