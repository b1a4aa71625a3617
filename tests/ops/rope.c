// Rotary position embedding.
#include "tests/ops/cases.h"

#include <string.h>

#include <math.h>

enum scaling { UNSCALED, FACTORS, LINEAR, YARN, FRACTIONAL_YARN };

static void rope(struct scene *s, struct tensor_spec x, sinter_rope_mode mode, int first, int dims,
                 enum scaling scaling, int context) {
    static const char *const scalings[] = {"none", "factors", "linear", "yarn", "fractional_yarn"};
    CASE(s, "ROPE", "x=%s,mode=%d,first=%d,dims=%d,scaling=%s,context=%d", SHOW(x), mode, first, dims,
         scalings[scaling], context) {
        struct rope_params params = plain_rope(dims, mode);
        params.first = first;
        params.freq_scale = scaling >= LINEAR ? 0.25F : 1;
        if (scaling >= YARN) {
            params.fractional_ramp = scaling == FRACTIONAL_YARN;
            params.original_context = 512;
            params.ext_factor = 0.75F;
            params.attn_factor = 1.1F;
            params.beta_fast = 32;
            params.beta_slow = 1;
        }
        int heads = input(s, x), positions = filled(s, I32(spec_ne(x, 2)), IDS(context));
        build_rope(&s->graph, heads, positions, scaling == FACTORS ? filled(s, F32(dims / 2), UNIFORM(1, 8)) : NO_NODE,
                   params);
    }
}

// With base 10000 and two pairs, the second turns a hundredth as fast. A cache shift has negative positions.
static void worked_rotation(struct scene *s, sinter_rope_mode mode, struct fill answer) {
    CASE(s, "ROPE", "mode=%d,worked", mode) {
        int x = filled(s, F32(6), VALUES(1, 0, 0, 2, 5, 6)), position = filled(s, I32(1), VALUES(-3));
        expect_answer(s, build_rope(&s->graph, x, position, NO_NODE, plain_rope(4, mode)), answer);
    }
}

static void rotation_undone(struct scene *s) {
    CASE(s, "ROPE", "reversed") {
        struct rope_params params = plain_rope(4, SINTER_ROPE_NEOX);
        params.freq_scale = 0.25F;
        params.ext_factor = 0.75F;
        params.attn_factor = 1 / (1 + logf(4) / 10);
        params.original_context = 512;
        params.beta_fast = 32;
        params.beta_slow = 1;
        int x = filled(s, F32(6), VALUES(1, 2, 3, 4, 5, 6)), position = filled(s, I32(1), VALUES(7));
        int turned = build_rope(&s->graph, x, position, NO_NODE, params);
        params.reversed = true;
        expect_answer(s, build_rope(&s->graph, turned, position, NO_NODE, params), VALUES(1, 2, 3, 4, 5, 6));
    }
}

static void sectioned(struct scene *s, int mode, int size, int dims, bool factors) {
    CASE(s, "ROPE", "mode=%d,size=%d,dims=%d,factors=%d", mode, size, dims, factors) {
        struct rope_params params = plain_rope(dims, (sinter_rope_mode)mode);
        memcpy(params.sections, (int32_t[]){dims / 4, dims / 8, dims / 16, mode != ROPE_VISION},
               sizeof params.sections);
        int x = input(s, F32(size, 3, 5, 2)), positions = filled(s, I32(20), IDS(500));
        build_rope(&s->graph, x, positions, factors ? filled(s, F32(size / 2), UNIFORM(0.9, 1.1)) : NO_NODE, params);
    }
}

void rope_cases(struct scene *s) {
    rotation_undone(s);
    rope(s, F32(64, 2, 5), SINTER_ROPE_NEOX, 0, 64, FRACTIONAL_YARN, 2048);
    sectioned(s, ROPE_SECTIONED, 128, 128, false);
    sectioned(s, ROPE_INTERLEAVED, 256, 64, false);
    sectioned(s, ROPE_VISION, 80, 40, true);
    worked_rotation(s, SINTER_ROPE_ADJACENT, VALUES(cos(3), -sin(3), 2 * sin(0.03), 2 * cos(0.03), 5, 6));
    worked_rotation(s, SINTER_ROPE_NEOX, VALUES(cos(3), 2 * sin(0.03), -sin(3), 2 * cos(0.03), 5, 6));
    rope(s, F32(128, 4, 5), SINTER_ROPE_ADJACENT, 0, 128, FACTORS, 4096);
    rope(s, F32(128, 4, 5), SINTER_ROPE_ADJACENT, 0, 128, FACTORS, 1048576);
    rope(s, F32(64, 3, 17, 2), SINTER_ROPE_NEOX, 0, 64, YARN, 2048);
    rope(s, ARRANGED(PERMUTED, SINTER_F32, 80, 3, 2), SINTER_ROPE_NEOX, 16, 20, LINEAR, 512);
    rope(s, ARRANGED(PADDED, SINTER_F16, 64, 8, 17), SINTER_ROPE_ADJACENT, 8, 32, UNSCALED, 512);
}

void rope_full_cases(struct scene *s) {
    static const sinter_rope_mode modes[] = {SINTER_ROPE_ADJACENT, SINTER_ROPE_NEOX};
    EACH(sinter_rope_mode, mode, modes) {
        for (enum scaling scaling = UNSCALED; scaling <= YARN; scaling++) {
            rope(s, F32(256, 2, 9), *mode, 0, 256, scaling, 131072);
            rope(s, F32(96, 5, 3), *mode, 32, 48, scaling, 1000);
        }
        EACH(enum arrangement, arrangement, arrangements)
            rope(s, ARRANGED(*arrangement, SINTER_F32, 10, 3, 4, 2), *mode, 0, 10, UNSCALED, 100);
        EACH(sinter_type, type, float_types)
            rope(s, TENSOR(*type, 128, 8, 64), *mode, 0, 128, UNSCALED, 64);
        rope(s, F32(128, 32, 512), *mode, 0, 128, FACTORS, 8192);
    }
}
