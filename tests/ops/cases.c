#include "tests/ops/cases.h"

const sinter_type float_types[] = {SINTER_F32, SINTER_F16, SINTER_BF16};
const sinter_type integer_types[] = {SINTER_I16, SINTER_I32, SINTER_I64};
const sinter_type block_types[] = {SINTER_Q4_0, SINTER_Q5_0, SINTER_Q8_0, SINTER_Q4_K, SINTER_Q5_K, SINTER_Q6_K};
const enum arrangement arrangements[] = {DENSE, PADDED, UNALIGNED, PERMUTED, TRANSPOSED};
const int token_counts[] = {1, 2, 3, 4, 5, 17, 64, 65, 130};

void every_case(struct scene *s) {
    s->full_only = false;
#define X(family) family##_cases(s);
    CASE_FAMILIES(X)
#undef X
    s->full_only = true;
#define X(family) family##_full_cases(s);
    CASE_FAMILIES(X)
#undef X
}
