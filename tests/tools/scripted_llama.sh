#!/usr/bin/env bash
# Stands in for `llama` under `sinter compare`, with figures that a test knows. Each call adds a line to $CALLS.
# LISTER answers --list-devices. SPOIL is a command, run first, that may change the figures or end the program.
[[ $2 != --list-devices ]] || exec "$LISTER"
tool=$1 words=" $* "
echo "${GGML_BACKEND_PATH:+plugin }${OMP_WAIT_POLICY:+passive }${SINTER_WARM:+warm }$tool" \
    "$(tr '\n' ' ' <<<"${*:2}")" >>"$CALLS"
case $words in
*SINTER_*) prompt=300 reply=90 users=500 divergence=0.00120 free=5000 ;;
*" -fa 0 "* | *" -fa off "*) prompt=150 reply=20 users=100 ;;
*) prompt=100 reply=30 users=250 free=5200 ;;
esac
eval "${SPOIL:-}"

row() {
    printf '{"build_commit": "abc", "cpu_info": "a \\"n_gen\\": 7 | <b>", "gpu_info": "Card", "model_type": "tiny", '
    printf '"n_threads": 4, "n_prompt": %d, "n_gen": %d, "n_depth": %d, "samples_ts": [ %s ]}\n' "$@"
}

case $tool in
bench)
    row 512 0 0 "$((prompt + 50)), $prompt, $((prompt - 10))"
    printf 'half a line of the log'
    row 0 128 4096 "$reply"
    ;;
batched-bench)
    for rate in 1 "$users"; do echo "{\"n_kv_max\": 2048, \"pl\": 8, \"speed_tg\": $rate.000000, \"speed\": 9}"; done
    ;;
perplexity)
    echo "system_info: n_threads = 4 | CUDA : ARCHS = 900 | CPU : SSE3 = 1 | AVX512 = 0 | AVX2 = 1 | "
    echo 'chunk  PPL  ln(PPL(Q)/PPL(base))  KL Divergence  Δp RMS  Same top p'
    printf '   1   9.1 ±  1.2   0.5 ± 0.1 sinter: a line of the log\n   %s ± 0.1   1.2 ± 0.2 %%  96.8 ± 2.2 %%\n' "${divergence:-}"
    echo 'print: | memory breakdown [MiB] | total   free    self   model   context   compute    unaccounted |'
    echo "print: |   - CUDA0 (A (big) card) | 8000 = ${free:-0} + (2000 = 1000 + 500 + 500) + 800 |"
    echo 'print: |   - Host                 |                 300 =  200 +   0 + 100        |'
    ;;
esac
