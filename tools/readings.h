// Reads figures out of what llama.cpp's programs print. Lines of their logs may lie anywhere among those that count.
#ifndef SINTER_READINGS_H
#define SINTER_READINGS_H

#include "tools/comparison.h"

// From `llama-bench -o jsonl`: the rates, and the facts of the model and the machine.
sinter_status read_bench(struct comparison *comparison, enum side side, const char *output);
// From `llama-batched-bench --output-format jsonl`. Its first row only warms up.
sinter_status read_batched_bench(struct comparison *comparison, enum side side, const char *output);
// From `llama-perplexity --kl-divergence --chunks 1`.
sinter_status read_agreement(struct agreement *agreement, const char *output);
// From `llama-perplexity -v`: what is in use on the GPUs at its end, by any program. Zero if it does not say.
int64_t read_device_mib(const char *output);
// From the same: the instructions that the host's CPU back end was built for.
void read_cpu_features(char features[FACT_SIZE], const char *output);
// From any program under SINTER_LOG=info. Adds the lines that the list lacks.
void read_declined(struct text *declined, const char *output);

#endif
