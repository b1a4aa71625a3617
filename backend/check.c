#include "backend/check.h"

#include "backend/judge.h"
#include "backend/mirror.h"
#include "backend/plan.h"
#include "base/escape.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// An operand that the group writes.
struct result {
    const struct operand *placed;
    int node;
    uint8_t *wanted; // in the mirror
    uint8_t *got;
    uint8_t *wanted_before, *got_before; // only if the group may leave some of the bytes alone
};

struct comparison {
    double error, largest;
    int64_t element; // the one that is farthest out
    double got, wanted;
};

// Products narrow their inputs, a rotation's error grows with position, and coarse types may round either way.
static double limit_for(const struct graph *graph, const struct group *group, sinter_type type) {
    bool narrows = (group->anchor != ANCHOR_MAP && group->anchor != ANCHOR_ROW) || type == SINTER_BF16;
    int products = 0;
    for (int i = 0; i < group->node_count; i++) {
        products += op_is_product(graph->nodes[group->nodes[i]].op);
        narrows |= graph->nodes[group->nodes[i]].op == OP_ROPE;
    }
    return products > 1 || is_quantised(type) ? SEVERAL_PRODUCTS_LIMIT : narrows ? PRODUCT_LIMIT : CONVERSION_LIMIT;
}

static sinter_status read_result(const struct result *result, uint8_t **bytes) {
    const struct region *region = &result->placed->region;
    *bytes = allocate(1, (size_t)region->bytes);
    return *bytes ? region->buffer->device->driver->read(region->buffer, region->offset, *bytes, region->bytes)
                  : SINTER_NO_MEMORY;
}

static sinter_status note_bytes_before(struct result *result) {
    const struct operand *operand = result->placed;
    const struct type_info *type = type_info(operand->type);
    int64_t elements = shape_elements(operand->ne);
    if (operand->access != ACCESS_WRITE_ANY && elements / type->block * type->bytes == operand->region.bytes)
        return SINTER_OK;
    result->wanted_before = allocate(1, (size_t)operand->region.bytes);
    if (!result->wanted_before)
        return SINTER_NO_MEMORY;
    memcpy(result->wanted_before, result->wanted, (size_t)operand->region.bytes);
    return read_result(result, &result->got_before);
}

// Bytes that neither side changed are left out, or a cache's old rows would hide an error in its new one.
static bool is_untouched(const struct result *result, int64_t at, size_t size) {
    return result->got_before && memcmp(result->got + at, result->got_before + at, size) == 0 &&
           memcmp(result->wanted + at, result->wanted_before + at, size) == 0;
}

// Leaves the device's values in the mirror, so that the next group is judged on its own.
static struct comparison compare_and_adopt(const struct result *result) {
    sinter_type type = result->placed->type;
    const struct type_info *info = type_info(type);
    struct comparison comparison = {0};
    double differences = 0, squares = 0;
    for (int64_t at = 0; at < result->placed->region.bytes; at += info->bytes) {
        if (is_untouched(result, at, (size_t)info->bytes))
            continue;
        for (int i = 0; i < info->block; i++) {
            double got = cpu_judge.decode(type, result->got + at, i);
            double wanted = cpu_judge.decode(type, result->wanted + at, i);
            bool same = got == wanted || (isnan(got) && isnan(wanted));
            double distance = same ? 0 : isfinite(got - wanted) && !is_integer(type) ? fabs(got - wanted) : INFINITY;
            differences += distance * distance;
            squares += isfinite(wanted) ? wanted * wanted : 0;
            if (distance > comparison.largest)
                comparison = (struct comparison){0, distance, at / info->bytes * info->block + i, got, wanted};
        }
        memcpy(result->wanted + at, result->got + at, (size_t)info->bytes);
    }
    comparison.error = differences == 0 ? 0 : differences / squares;
    return comparison;
}

// Returns whether the result is within its limit.
static bool judge_result(const struct mirror *mirror, int group, const struct result *result,
                         struct findings *findings) {
    struct comparison found = compare_and_adopt(result);
    double limit = limit_for(mirror->graph, &mirror->unplaced.groups[group], result->placed->type),
           share = found.error / limit;
    if (share <= findings->worst_share)
        return share <= 1;
    struct text raw = {0}, line = {0};
    text_printf(&raw, "%s, group %d: ", result->placed->region.buffer->device->info.name, group);
    node_describe(&mirror->graph->nodes[result->node], &raw);
    text_printf(&raw, " has error %.3g (limit %.3g); element %" PRId64 " is %.9g, not %.9g; in %s", found.error, limit,
                found.element, found.got, found.wanted, mirror->plan->labels[group]);
    text_add_escaped(&line, AS_TEXT, text_string(&raw));
    (void)snprintf(findings->worst, sizeof findings->worst, "%s", text_string(&line));
    if (share > 1 && findings->worst_share <= 1)
        memcpy(findings->first, findings->worst, sizeof findings->first);
    findings->worst_share = share;
    text_free(&raw);
    text_free(&line);
    return share <= 1;
}

static sinter_status check_group(sinter_device *device, struct plan *plan, struct mirror *mirror, int group,
                                 struct result *results, struct findings *findings) {
    const struct group *unplaced = &mirror->unplaced.groups[group];
    int count = 0;
    TRY(mirror_begin(mirror, group));
    for (int i = 0; i < unplaced->operand_count; i++) {
        if (!operand_is_written(&unplaced->operands[i]) || !unplaced->operands[i].region.bytes)
            continue;
        struct result *result = &results[count++];
        result->placed = &plan->schedule.groups[group].operands[i];
        result->wanted = mirror_result(mirror, &unplaced->operands[i], &result->node);
        if (!result->wanted)
            return FAIL(SINTER_INVALID, "a group writes bytes that none of its nodes owns (in %s)",
                        plan->labels[group]);
        TRY(note_bytes_before(result));
    }
    TRY(plan_run_group(device, plan, group));
    TRY(mirror_compute(mirror));
    bool right = true;
    for (int i = 0; i < count; i++) {
        TRY(read_result(&results[i], &results[i].got));
        right &= judge_result(mirror, group, &results[i], findings);
    }
    findings->checked++;
    findings->differing += !right;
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
            free(results[i].got_before);
            free(results[i].wanted_before);
        }
    }
    mirror_close(&mirror);
    plan_count_run(device, plan);
    return status;
}

void findings_add(struct findings *total, const struct findings *later) {
    if (!total->differing)
        memcpy(total->first, later->first, sizeof total->first);
    if (later->worst_share > total->worst_share)
        memcpy(total->worst, later->worst, sizeof total->worst);
    total->worst_share = fmax(total->worst_share, later->worst_share);
    total->checked += later->checked;
    total->differing += later->differing;
}

void findings_summarise(const struct findings *findings, struct text *text) {
    text_printf(text, "sinter: check: %" PRId64 " of %" PRId64 " groups differ from the reference\n",
                findings->differing, findings->checked);
    if (findings->differing)
        text_printf(text, "sinter: check: first: %s\n", findings->first);
    if (findings->worst_share > 0)
        text_printf(text, "sinter: check: worst: %s\n", findings->worst);
}
