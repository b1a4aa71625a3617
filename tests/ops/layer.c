// Whole transformer layers.
#include "harness/layer.h"

#include "tests/ops/cases.h"

static void small(struct scene *s, enum architecture architecture, sinter_type type, int tokens, bool flash) {
    sinter_type fine_type = type == SINTER_Q4_K ? SINTER_Q6_K : type;
    layer_case(s, (struct layer){architecture, 256, 4, 2, 64, 512, type, fine_type, tokens, 160, flash});
}

void layer_cases(struct scene *s) {
    small(s, LLAMA, SINTER_Q4_K, 1, true);
    small(s, LLAMA, SINTER_Q4_K, 17, true);
    small(s, LLAMA, SINTER_Q4_K, 1, false);
    small(s, QWEN3, SINTER_Q4_K, 1, true);
    small(s, QWEN3, SINTER_Q4_K, 17, false);
}

void layer_full_cases(struct scene *s) {
    static const sinter_type types[] = {SINTER_F16, SINTER_BF16, SINTER_Q4_0, SINTER_Q8_0, SINTER_Q5_K};
    for (enum architecture architecture = LLAMA; architecture <= QWEN3; architecture++) {
        EACH(int, tokens, token_counts)
            for (int flash = 0; flash < 2; flash++)
                small(s, architecture, SINTER_Q5_0, *tokens, flash);
        EACH(sinter_type, type, types)
            small(s, architecture, *type, 1, true);
    }
    layer_case(s, (struct layer){LLAMA, 576, 9, 3, 64, 1536, SINTER_Q5_0, SINTER_Q8_0, 1, 256, true});
    layer_case(s, (struct layer){LLAMA, 2048, 32, 8, 64, 8192, SINTER_Q4_K, SINTER_Q6_K, 512, 768, true});
    layer_case(s, (struct layer){LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K, 1, 4096, true});
    layer_case(s, (struct layer){QWEN3, 4096, 32, 8, 128, 12288, SINTER_Q8_0, SINTER_Q8_0, 1, 256, true});
}
