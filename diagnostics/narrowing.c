#include "diagnostics/narrowing.h"

#include "backend/judge.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct rounding {
    int shared; // neighbours that become 8-bit integers with one scale; 0 if each stays a float
    int bits;   // that such a float keeps
    int trial;
    uint64_t random;
};

static struct rounding rounding_beside(sinter_type weights, bool has_fp8, int trial) {
    enum { F16_BITS = 11, BF16_BITS = 8, FP8_BITS = 4 };
    int bits = weights == SINTER_BF16 ? BF16_BITS : has_fp8 && weights == SINTER_F8_E4M3 ? FP8_BITS : F16_BITS;
    return (struct rounding){is_quantised(weights) ? type_info(weights)->block : 0, bits, trial, (uint64_t)trial};
}

static double round_to_step(struct rounding *rounding, double value, double step) {
    rounding->random = rounding->random * 6364136223846793005U + 1442695040888963407U;
    double shift = rounding->trial ? (double)(rounding->random >> 11) * 0x1p-53 - 0.5 : 0;
    return value == 0 || !isfinite(value) || !isfinite(step) ? value : (rint(value / step + shift) - shift) * step;
}

static void round_run(struct rounding *rounding, sinter_type type, const uint8_t *from, uint8_t *to, int64_t stride,
                      int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(cpu_judge.decode(type, from + i * stride, 0)));
    int exponent;
    (void)frexp(largest, &exponent);
    double step = rounding->shared ? largest / INT8_MAX : ldexp(1, exponent - rounding->bits);
    for (int64_t i = 0; i < count; i++)
        cpu_judge.encode(type, to + i * stride,
                         round_to_step(rounding, cpu_judge.decode(type, from + i * stride, 0), step));
}

static void round_tensor(struct rounding *rounding, const struct layout *layout, const uint8_t *from, uint8_t *to) {
    const int64_t *ne = layout->ne, *nb = layout->nb, run = max64(rounding->shared, 1);
    for (int64_t row = 0; row < ne[1] * ne[2] * ne[3]; row++) {
        int64_t start = row % ne[1] * nb[1] + row / ne[1] % ne[2] * nb[2] + row / ne[1] / ne[2] * nb[3];
        for (int64_t i = 0; i < ne[0]; i += run)
            round_run(rounding, layout->type, from + start + i * nb[0], to + start + i * nb[0], nb[0],
                      min64(run, ne[0] - i));
    }
}

sinter_status compute_narrowed(const struct graph *graph, uint8_t **memory, int index, bool has_fp8, int trial) {
    const struct node *node = &graph->nodes[index];
    bool attends = node->op == OP_FLASH_ATTN_EXT; // its queries come before its keys
    if (!attends && !op_is_product(node->op) && node->op != OP_CONV_2D)
        return cpu_judge.compute(graph, memory, index);
    const struct node *input = &graph->nodes[node->sources[!attends]];
    if (!is_float(input->layout.type) || input->root == node->root)
        return cpu_judge.compute(graph, memory, index);
    size_t size = (size_t)layout_span(&graph->nodes[input->root].layout);
    uint8_t *exact = memory[input->root], *rounded = allocate(1, size);
    if (!rounded)
        return SINTER_NO_MEMORY;
    memory[input->root] = memcpy(rounded, exact, size);
    struct rounding rounding =
        rounding_beside(graph->nodes[node->sources[attends]].layout.type, has_fp8 && !attends, trial);
    round_tensor(&rounding, &input->layout, exact + input->offset, rounded + input->offset);
    sinter_status status = cpu_judge.compute(graph, memory, index);
    memory[input->root] = exact;
    free(rounded);
    return status;
}
