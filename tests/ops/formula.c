// Ops that move or generate values.
#include "tests/ops/cases.h"

#include <math.h>

// The source counts up from 1, in the order of its elements.
static double counting(const int64_t at[4], const double *ne) {
    return 1 + (double)at[0] + ne[0] * ((double)at[1] + ne[1] * (double)at[2]);
}

static void worked(struct scene *s, enum op op, struct tensor_spec x, const union op_params *params,
                   const int64_t ne[4], struct fill answer) {
    CASE(s, op_table[op].name, "x=%s,first_param=%d,worked", SHOW(x), params->words[0]) {
        int source = filled(s, x, FORMULA(counting, (double)x.ne[0], (double)spec_ne(x, 1)));
        expect_answer(s, build_with_params(&s->graph, op, source, NO_NODE, params, ne), answer);
    }
}

static void apply(struct scene *s, enum op op, struct tensor_spec x, const union op_params *params) {
    CASE(s, op_table[op].name, "x=%s,first_param=%d", SHOW(x), params->words[0])
        build_with_params(&s->graph, op, input(s, x), NO_NODE, params, NULL);
}

static void concat(struct scene *s, struct tensor_spec x, struct tensor_spec y, int dim) {
    CASE(s, "CONCAT", "x=%s,y=%s,dim=%d", SHOW(x), SHOW(y), dim) {
        int first = input(s, x);
        WITH_PARAMS(s, OP_CONCAT, first, input(s, y), .dim = dim);
    }
}

static void resize(struct scene *s, enum op op, struct tensor_spec x, struct tensor_spec to, int mode) {
    CASE(s, op_table[op].name, "x=%s,to=%s,mode=%d", SHOW(x), SHOW(to), mode)
        build_with_params(&s->graph, op, input(s, x), NO_NODE, PARAMS(.mode = mode),
                          NE(spec_ne(to, 0), spec_ne(to, 1), spec_ne(to, 2), spec_ne(to, 3)));
}

static void moves_with_answers(struct scene *s) {
    worked(s, OP_PAD, F32(2, 2), PARAMS(.pad = {{1}, {0, 1}, false}), NULL, VALUES(0, 1, 2, 0, 3, 4, 0, 0, 0));
    worked(s, OP_PAD, F32(2), PARAMS(.pad = {{3}, {2}, true}), NULL, VALUES(2, 1, 2, 1, 2, 1, 2));
    worked(s, OP_PAD_REFLECT_1D, F32(4), PARAMS(.pad = {{2}, {3}, false}), NULL, VALUES(3, 2, 1, 2, 3, 4, 3, 2, 1));
    worked(s, OP_ROLL, F32(3, 3), PARAMS(.shifts = {1, -1}), NULL, VALUES(6, 4, 5, 9, 7, 8, 3, 1, 2));
    worked(s, OP_DIAG, F32(3), PARAMS(0), NULL, VALUES(1, 0, 0, 0, 2, 0, 0, 0, 3));
    worked(s, OP_TRI, F32(3, 3), PARAMS(.mode = TRI_UPPER), NULL, VALUES(0, 2, 3, 0, 0, 6, 0, 0, 0));
    worked(s, OP_TRI, F32(3, 3), PARAMS(.mode = TRI_LOWER_AND_DIAGONAL), NULL, VALUES(1, 0, 0, 4, 5, 0, 7, 8, 9));
    worked(s, OP_DIAG_MASK_INF, F32(3, 2), PARAMS(.past = 1), NULL, VALUES(1, 2, -INFINITY, 4, 5, 6));
    worked(s, OP_DIAG_MASK_ZERO, F32(3, 2), PARAMS(.past = 0), NULL, VALUES(1, 0, 0, 4, 5, 0));
    worked(s, OP_WIN_PART, F32(1, 3, 2), PARAMS(.side = 2), NULL, VALUES(1, 2, 4, 5, 3, 0, 6, 0));
    worked(s, OP_GET_REL_POS, F16(1, 3), PARAMS(0), NULL, VALUES(2, 1, 3, 2));
    worked(s, OP_REPEAT, I32(2), PARAMS(0), NE(4, 2), VALUES(1, 2));
    CASE(s, "WIN_UNPART", "undoes_WIN_PART") {
        int x = filled(s, F32(3, 7, 5), RAMP(1, 1)), squares = WITH_PARAMS(s, OP_WIN_PART, x, NO_NODE, .side = 3);
        expect_answer(s, build_with_params(&s->graph, OP_WIN_UNPART, squares, NO_NODE, PARAMS(.side = 3), NE(3, 7, 5)),
                      RAMP(1, 1));
    }
    CASE(s, "ADD_REL_POS", "worked") {
        struct node_request request = node_request(OP_ADD_REL_POS);
        request.sources[0] = filled(s, F32(4), VALUES(0.5));
        request.sources[1] = filled(s, F32(2), VALUES(1, 2));
        request.sources[2] = filled(s, F32(2), VALUES(10, 20));
        expect_answer(s, graph_add(&s->graph, &request), VALUES(11.5, 12.5, 21.5, 22.5));
    }
}

static void series_with_answers(struct scene *s) {
    worked(s, OP_FILL, F16(5, 3), PARAMS(.k = {-2.5F}), NULL, VALUES(-2.5));
    CASE(s, "ARANGE", "worked")
        expect_answer(s, WITH_PARAMS(s, OP_ARANGE, NO_NODE, NO_NODE, .k = {1, 3.1F, 0.5F}), VALUES(1, 1.5, 2, 2.5, 3));
    worked(s, OP_TIMESTEP_EMBEDDING, F32(1), PARAMS(.timesteps = {5, 100}), NULL,
           VALUES(cos(1), cos(0.1), sin(1), sin(0.1), 0));
    worked(s, OP_UPSCALE, F32(2), PARAMS(.mode = SAMPLE_NEAREST), NE(5), VALUES(1, 1, 1, 2, 2));
    worked(s, OP_UPSCALE, F32(2), PARAMS(.mode = SAMPLE_LINEAR), NE(4), VALUES(1, 1.25, 1.75, 2));
    worked(s, OP_UPSCALE, F32(2), PARAMS(.mode = SAMPLE_LINEAR | SAMPLE_CORNERS), NE(3), VALUES(1, 1.5, 2));
}

static const int sampling_modes[] = {SAMPLE_NEAREST,
                                     SAMPLE_LINEAR,
                                     SAMPLE_CUBIC,
                                     SAMPLE_LINEAR | SAMPLE_ANTIALIAS,
                                     SAMPLE_LINEAR | SAMPLE_CORNERS,
                                     SAMPLE_CUBIC | SAMPLE_CORNERS};

void formula_cases(struct scene *s) {
    concat(s, I64(11, 5, 2), ARRANGED(TRANSPOSED, SINTER_I64, 7, 5, 2), 0);
    moves_with_answers(s);
    series_with_answers(s);
    for (int dim = 0; dim < 4; dim++)
        concat(s, F32(5, 3, 3, 3), ARRANGED(TRANSPOSED, SINTER_F32, 5, 3, 3, 3), dim);
    // The CPU's tiles end within these rows.
    concat(s, F32(37, 9, 3), F32(23, 9, 3), 0);
    apply(s, OP_PAD, F32(37, 9, 3), PARAMS(.pad = {{9, 2}, {13, 0, 1}, false}));
    apply(s, OP_ROLL, F32(41, 9, 3), PARAMS(.shifts = {-5, 7, 1}));
    concat(s, F32(5, EMPTY, 3), F32(5, 3, 3), 1);
    concat(s, I64(3, 2), I64(4, 2), 0);
    concat(s, TENSOR(SINTER_MXFP4, 32, 3), TENSOR(SINTER_MXFP4, 96, 3), 0);
    EACH(int, mode, sampling_modes)
        resize(s, OP_UPSCALE, F32(7, 23, 3), F32(17, 5, 7), *mode);
    resize(s, OP_UPSCALE, ARRANGED(PERMUTED, SINTER_F32, 4, 5, 3, 2), F32(12, 5, 6, 2), SAMPLE_NEAREST);
    CASE(s, "TIMESTEP_EMBEDDING", "late_steps")
        WITH_PARAMS(s, OP_TIMESTEP_EMBEDDING, filled(s, F32(3), UNIFORM(0, 1000)), NO_NODE, .timesteps = {321, 10000});
}

void formula_full_cases(struct scene *s) {
    EACH(enum arrangement, arrangement, arrangements) {
        EACH(sinter_type, type, float_types) {
            struct tensor_spec x = ARRANGED(*arrangement, *type, 12, 12, 3, 2);
            concat(s, x, TENSOR(*type, 12, 1, 3, 2), 1);
            apply(s, OP_PAD, x, PARAMS(.pad = {{1, 2, 3, 4}, {5, 0, 2, 1}, *type == SINTER_F16}));
            apply(s, OP_ROLL, x, PARAMS(.shifts = {-5, 7, 1, -1}));
        }
        for (int mode = TRI_UPPER_AND_DIAGONAL; mode <= TRI_LOWER; mode++)
            apply(s, OP_TRI, ARRANGED(*arrangement, SINTER_F32, 9, 9, 2, 2), PARAMS(.mode = mode));
        resize(s, OP_REPEAT, ARRANGED(*arrangement, SINTER_I16, 3, 4, 1, 2), F32(6, 4, 5, 4), 0);
    }
    EACH(sinter_type, type, block_types)
        concat(s, TENSOR(*type, 256, 2, 3), ARRANGED(PADDED, *type, 256, 2, 1), 2);
    for (int dim = 1; dim < 4; dim++) {
        struct tensor_spec x = F32(2);
        x.ne[dim] = 65537;
        concat(s, x, x, 0);
    }
    concat(s, TENSOR(SINTER_I8, 3, 5), ARRANGED(UNALIGNED, SINTER_I8, 6, 5), 0);
    EACH(int, mode, sampling_modes) {
        resize(s, OP_UPSCALE, F32(1, 4, 2, 2), F32(6, 1, 2, 4), *mode);
        resize(s, OP_UPSCALE, F16(32, 32, 3), F16(64, 64, 3), *mode);
    }
}
