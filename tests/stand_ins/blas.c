// A stand-in cuBLASLt, which multiplies in the host's memory at once, and refuses what the real one does.
#include "cuda/blas_abi.h"
#include "tests/stand_ins/stand_in.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#define X(name, parameters) int cublasLt##name parameters;
LT_FUNCTIONS(X)
#undef X

enum { INVALID_VALUE = 7, NOT_SUPPORTED = 15, ALGORITHM = 0x5e17, ALIGNMENT = 16 };

// A handle, an operation, a matrix or preferences.
struct object {
    int type;
    int64_t rows, columns, stride;
    uint64_t attributes[LT_ALIGNMENT_A + 4];
};

static int create(void **made, struct object object) {
    *made = malloc(sizeof object);
    if (*made)
        memcpy(*made, &object, sizeof object);
    return !*made;
}

static int set(void *object, int attribute, const void *value, size_t size) {
    memcpy(&((struct object *)object)->attributes[attribute], value, size);
    return 0;
}

static int destroy(void *object) {
    free(object);
    return 0;
}

int cublasLtDestroy(void *handle) __attribute__((alias("destroy")));
int cublasLtMatmulDescDestroy(void *operation) __attribute__((alias("destroy")));
int cublasLtMatrixLayoutDestroy(void *matrix) __attribute__((alias("destroy")));
int cublasLtMatmulPreferenceDestroy(void *preferences) __attribute__((alias("destroy")));
int cublasLtMatmulDescSetAttribute(void *, int, const void *, size_t) __attribute__((alias("set")));
int cublasLtMatmulPreferenceSetAttribute(void *, int, const void *, size_t) __attribute__((alias("set")));

static bool fails_at(const char *call) {
    const char *failing = getenv("STAND_IN_BLAS_FAILS");
    return failing && strcmp(failing, call) == 0;
}

int cublasLtCreate(void **handle) {
    return fails_at("start") ? NOT_SUPPORTED : create(handle, (struct object){0});
}

int cublasLtGetProperty(int property, int *value) {
    *value = property ? 0 : 13;
    return 0;
}

int cublasLtMatmulDescCreate(void **operation, int compute, int scale_type) {
    return scale_type == LT_F32 ? create(operation, (struct object){.type = compute}) : NOT_SUPPORTED;
}

int cublasLtMatrixLayoutCreate(void **matrix, int type, uint64_t rows, uint64_t columns, int64_t stride) {
    return stride < (int64_t)rows ? INVALID_VALUE
                                  : create(matrix, (struct object){type, (int64_t)rows, (int64_t)columns, stride, {0}});
}

int cublasLtMatmulPreferenceCreate(void **preferences) {
    return create(preferences, (struct object){0});
}

static int bytes_of(const struct object *matrix) {
    return matrix->type == LT_F32 ? 4 : matrix->type == LT_E4M3 ? 1 : 2;
}

static bool is_aligned(const void *data, const struct object *matrix) {
    return (uintptr_t)data % ALIGNMENT == 0 && matrix->stride * bytes_of(matrix) % ALIGNMENT == 0;
}

// Any reduction but that in the workspace is free to change its order from run to run.
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preferences,
                                   int wanted, struct lt_heuristic *results, int *count) {
    const uint64_t *asked = ((const struct object *)preferences)->attributes;
    *count = asked[LT_REDUCTIONS] == LT_REDUCE_IN_WORKSPACE && !fails_at("choice");
    *results = (struct lt_heuristic){.algorithm = {{ALGORITHM}}, .workspace_bytes = asked[LT_MOST_WORKSPACE]};
    return 0;
}

static float decode(unsigned bits, int exponent_bits, int fraction_bits) {
    unsigned fraction = bits & ((1U << fraction_bits) - 1), top = (1U << exponent_bits) - 1;
    unsigned exponent = bits >> fraction_bits & top;
    float size = ldexpf((float)(fraction | (exponent > 0) << fraction_bits),
                        (int)(exponent + !exponent) - (int)top / 2 - fraction_bits);
    if (exponent == top && (exponent_bits > 4 || fraction == 7))
        size = fraction ? NAN : INFINITY;
    return bits >> (exponent_bits + fraction_bits) ? -size : size;
}

static float element(const void *data, const struct object *matrix, int64_t at, bool is_tf32) {
    if (matrix->type == LT_E4M3)
        return decode(((const uint8_t *)data)[at], 4, 3);
    if (matrix->type != LT_F32)
        return decode(((const uint16_t *)data)[at], matrix->type == LT_F16 ? 5 : 8, matrix->type == LT_F16 ? 10 : 7);
    return is_tf32 ? decode(((const uint32_t *)data)[at] >> 13, 8, 10) : ((const float *)data)[at];
}

int cublasLtMatmul(void *handle, void *operation, const void *alpha, const void *a, void *a_matrix, const void *b,
                   void *b_matrix, const void *beta, const void *c, void *c_matrix, void *d, void *d_matrix,
                   const struct lt_algorithm *algorithm, void *workspace, size_t workspace_bytes, void *stream) {
    const struct object *op = operation, *left = a_matrix, *right = b_matrix, *result = d_matrix;
    bool is_tf32 = op->type == LT_COMPUTE_TF32;
    if (fails_at("product") || !handle || algorithm->opaque[0] != ALGORITHM || (uintptr_t)workspace % 256 ||
        op->attributes[LT_TRANSPOSE_A] != LT_TRANSPOSED || left->type != right->type || result->type != LT_F32 ||
        left->rows != right->rows || left->columns != result->rows || right->columns != result->columns ||
        !is_aligned(a, left) || !is_aligned(b, right) || !is_aligned(d, result) || *(const float *)beta != 0)
        return INVALID_VALUE;
    memset(workspace, 0xff, workspace_bytes);
    for (int64_t column = 0; column < result->columns; column++) {
        for (int64_t row = 0; row < result->rows; row++) {
            float sum = 0;
            for (int64_t k = 0; k < left->rows; k++)
                sum += element(a, left, row * left->stride + k, is_tf32) *
                       element(b, right, column * right->stride + k, is_tf32);
            ((float *)d)[column * result->stride + row] = *(const float *)alpha * sum;
        }
    }
    return 0;
}
