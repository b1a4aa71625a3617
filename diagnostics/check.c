#include "diagnostics/check.h"

#include "backend/execute.h"
#include "backend/judge.h"
#include "diagnostics/mirror.h"
#include "diagnostics/narrowing.h"
#include "kernels/handover.h"
#include "kernels/narrowed.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// An operand that the group writes.
struct result {
    const struct operand *placed;
    const struct group *group;
    sinter_type type; // in the graph
    int node;
    int64_t bytes;   // in the graph
    uint8_t *wanted; // in the mirror
    uint8_t *got;
    uint8_t *wanted_before, *got_before; // only if the group may leave some of the bytes alone
    uint8_t *exact;                      // the reference's answer, while the mirror holds others
    struct comparison found;
    double limit;
};

// A result may be three times as far out as rounding its products' inputs puts it.
enum { NARROWING_MARGIN = 9 };

static double farthest_position(const struct mirror *mirror, const struct node *rope) {
    const struct node *positions = &mirror->graph->nodes[rope->sources[1]];
    const uint8_t *bytes = mirror->memory[positions->root] + positions->offset;
    double farthest = 0;
    for (int64_t i = 0; i < positions->layout.ne[0]; i++)
        farthest =
            fmax(farthest, fabs(cpu_judge.decode(positions->layout.type, bytes + i * positions->layout.nb[0], 0)));
    return farthest;
}

// Before any allowance for 8-bit inputs. A rotation's error grows with position.
static double limit_for(const struct mirror *mirror, const struct group *group, sinter_type type) {
    double limit = fmax(type_limit(type), group->anchor == ANCHOR_MAP || group->anchor == ANCHOR_ROW ? 0 : BF16_LIMIT);
    for (int i = 0; i < group->node_count; i++) {
        const struct node *node = &mirror->graph->nodes[group->nodes[i]];
        if (node->op == OP_ROPE)
            limit += pow(ROPE_DRIFT * farthest_position(mirror, node), 2);
    }
    return limit;
}

static sinter_type stored_type(const struct result *result) {
    if (result->placed->access != ACCESS_WRITE_NARROWED)
        return result->placed->type;
    return result->group->handed.scaled_columns ? SINTER_F16 : SINTER_BF16;
}

static double stored_scale(const struct result *result, const uint8_t *handed, int64_t element) {
    const struct narrowed_form *form = &result->group->handed;
    if (result->placed->access != ACCESS_WRITE_NARROWED || !form->scaled_columns)
        return 1;
    return cpu_judge.decode(SINTER_F32, handed + narrowed_form_bytes(form) + 4 * (element / form->depth), 0);
}

// Gives a result that was handed over to a GEMM or a convolution as the graph describes it.
static void restore_result(const struct result *result, const uint8_t *handed, uint8_t *bytes) {
    enum access access = result->placed->access;
    sinter_type type = stored_type(result);
    int64_t size = type_info(result->type)->bytes, elements = result->bytes / size;
    struct index_map order = {1, {elements}, {1}};
    if (access == ACCESS_WRITE_ARRANGED)
        order = arranged_order(result->group->arranged_pixels, elements);
    for (int64_t i = 0; i < elements; i++) {
        int64_t at =
            access == ACCESS_WRITE_NARROWED ? narrowed_offset(&result->group->handed, i) : map_apply(&order, i);
        cpu_judge.encode(result->type, bytes + size * i,
                         stored_scale(result, handed, i) *
                             cpu_judge.decode(type, handed + type_info(type)->bytes * at, 0));
    }
}

static sinter_status read_result(const struct result *result, uint8_t **bytes) {
    const struct region *region = &result->placed->region;
    if (!(*bytes = allocate(1, (size_t)region->bytes)))
        return SINTER_NO_MEMORY;
    TRY(region->buffer->device->driver->read(region->buffer, region->offset, *bytes, region->bytes));
    if (stored_type(result) == result->type && result->placed->access != ACCESS_WRITE_ARRANGED)
        return SINTER_OK;
    uint8_t *handed = *bytes;
    if ((*bytes = allocate(1, (size_t)result->bytes)))
        restore_result(result, handed, *bytes);
    free(handed);
    return *bytes ? SINTER_OK : SINTER_NO_MEMORY;
}

static sinter_status note_bytes_before(struct result *result) {
    const struct operand *operand = result->placed;
    const struct type_info *type = type_info(result->type);
    int64_t elements = shape_elements(operand->ne);
    if (operand->access != ACCESS_WRITE_ANY && elements / type->block * type->bytes == result->bytes)
        return SINTER_OK;
    result->wanted_before = allocate(1, (size_t)result->bytes);
    if (!result->wanted_before)
        return SINTER_NO_MEMORY;
    memcpy(result->wanted_before, result->wanted, (size_t)result->bytes);
    return read_result(result, &result->got_before);
}

// Bytes that neither side changed are left out, or a cache's old rows would hide an error in its new one.
static bool is_untouched(const struct result *result, int64_t at, size_t size) {
    return result->got_before && memcmp(result->got + at, result->got_before + at, size) == 0 &&
           memcmp(result->exact + at, result->wanted_before + at, size) == 0;
}

static struct comparison compare(const struct result *result, const uint8_t *bytes) {
    int size = type_info(result->type)->bytes;
    struct comparison comparison = {0};
    for (int64_t at = 0; at < result->bytes; at += size)
        if (!is_untouched(result, at, (size_t)size))
            compare_block(&comparison, result->type, bytes + at, result->exact + at, at / size);
    return comparison;
}

static sinter_status measure_result(const struct mirror *mirror, int group, struct result *result) {
    result->exact = allocate(1, (size_t)result->bytes);
    if (!result->exact)
        return SINTER_NO_MEMORY;
    memcpy(result->exact, result->wanted, (size_t)result->bytes);
    TRY(read_result(result, &result->got));
    result->found = compare(result, result->got);
    result->limit = limit_for(mirror, &mirror->unplaced.groups[group], stored_type(result));
    return SINTER_OK;
}

static bool narrowing_might_explain(const struct result *results, int count) {
    for (const struct result *result = results; result < results + count; result++)
        if (comparison_error(&result->found) > result->limit && isfinite(comparison_error(&result->found)))
            return true;
    return false;
}

// No fixed limit suits 8-bit inputs: outliers among them, or a result that cancels, raise what narrowing costs.
static sinter_status allow_for_narrowing(struct mirror *mirror, bool has_fp8, struct result *results, int count) {
    for (int trial = 0; trial < NARROWING_TRIALS && narrowing_might_explain(results, count); trial++) {
        mirror_rewind(mirror);
        for (int i = 0; i < mirror->due_count; i++)
            TRY(compute_narrowed(mirror->graph, mirror->memory, mirror->due[i], has_fp8, trial));
        for (struct result *result = results; result < results + count; result++) {
            struct comparison moved = compare(result, result->wanted);
            if (isfinite(comparison_error(&moved)))
                result->limit = fmax(result->limit, NARROWING_MARGIN * comparison_error(&moved));
        }
    }
    return SINTER_OK;
}

// Leaves the device's values in the mirror, so that the next group is judged on its own.
static bool judge_and_adopt(const struct mirror *mirror, int group, const struct result *result,
                            struct findings *findings) {
    char place[64];
    int size = type_info(result->type)->bytes;
    for (int64_t at = 0; at < result->bytes; at += size)
        if (!is_untouched(result, at, (size_t)size))
            memcpy(result->wanted + at, result->got + at, (size_t)size);
    (void)snprintf(place, sizeof place, "%s, group %d", result->placed->region.buffer->device->info.name, group);
    return findings_judge(findings, &result->found, result->limit,
                          (struct origin){place, mirror->plan->labels[group], &mirror->graph->nodes[result->node]});
}

// Only cuBLASLt takes an input in FP8.
static bool calls_library(const struct plan *plan, int group) {
    bool calls = false;
    for (const struct launch *launch = plan->launches; launch < plan->launches + plan->launch_count; launch++)
        calls |= launch->group == group && launch->choice.config.family == FAMILY_CUBLAS;
    return calls;
}

static sinter_status check_group(sinter_device *device, struct plan *plan, struct mirror *mirror, int group,
                                 struct result *results, struct findings *findings) {
    const struct group *unplaced = &mirror->unplaced.groups[group];
    int count = 0;
    TRY(mirror_begin(mirror, group));
    for (int i = 0; i < unplaced->operand_count; i++) {
        if (!operand_is_written(&unplaced->operands[i]) || !unplaced->operands[i].region.bytes ||
            unplaced->operands[i].access == ACCESS_SPARE)
            continue;
        struct result *result = &results[count++];
        result->placed = &plan->schedule.groups[group].operands[i];
        result->group = &plan->schedule.groups[group];
        result->type = unplaced->operands[i].type;
        result->bytes = unplaced->operands[i].region.bytes;
        result->wanted = mirror_result(mirror, &unplaced->operands[i], &result->node);
        if (!result->wanted)
            return FAIL(SINTER_INVALID, "a group writes bytes that none of its nodes owns (in %s)",
                        plan->labels[group]);
        TRY(note_bytes_before(result));
    }
    TRY(plan_run_group(device, plan, group));
    bool narrows = unplaced->anchor == ANCHOR_PRODUCT || unplaced->anchor == ANCHOR_ATTENTION, right = true;
    if (narrows)
        TRY(mirror_mark(mirror));
    TRY(mirror_compute(mirror));
    for (int i = 0; i < count; i++)
        TRY(measure_result(mirror, group, &results[i]));
    if (narrows)
        TRY(allow_for_narrowing(mirror, calls_library(plan, group), results, count));
    for (int i = 0; i < count; i++)
        right &= judge_and_adopt(mirror, group, &results[i], findings);
    findings->groups.checked++;
    findings->groups.differing += !right;
    mirror_end(mirror, group);
    return SINTER_OK;
}

sinter_status check_run(sinter_device *device, const struct graph *graph, struct plan *plan,
                        struct findings *findings) {
    struct mirror mirror;
    sinter_status status = mirror_open(&mirror, graph, plan);
    for (int group = 0; status == SINTER_OK && group < plan->schedule.count; group++) {
        struct result results[MAX_OPERANDS] = {0};
        status = check_group(device, plan, &mirror, group, results, findings);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            free(results[i].got);
            free(results[i].exact);
            free(results[i].got_before);
            free(results[i].wanted_before);
        }
    }
    mirror_close(&mirror);
    plan_count_run(device, plan);
    return status;
}
