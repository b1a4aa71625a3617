// A mixture-of-experts block, node for node as llama.cpp builds it.
#ifndef SINTER_EXPERTS_H
#define SINTER_EXPERTS_H

#include "harness/scene.h"

enum routing {
    QWEN3_MOE, // a softmax over all experts, and the chosen weights brought to a sum of one
    GPT_OSS    // a softmax over the chosen experts, and a bias on every product
};

struct experts {
    enum routing routing;
    int width, ffn, count, used;
    sinter_type type, down_type;
    int tokens;
};

// Logits, [count, tokens], too far apart for rounding to change their order.
int experts_spaced_logits(struct scene *s, const struct experts *experts);
// Sets the chosen ids, [used, tokens], and returns their weights, [1, used, tokens].
int experts_route(struct scene *s, const struct experts *experts, int logits, int *ids);
// One case: the norm, the router, the experts and the residual, in as few groups as Sinter promises.
void experts_case(struct scene *s, struct experts experts);

#endif
