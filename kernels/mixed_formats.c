#include "kernels/mixed_formats.h"

#include "kernels/gemm_plan.h"

// A kernel with more loops would keep a first request waiting on one core.
enum { MOST_FORMATS = 3, MOST_MIXTURES = 8 };

// Products of several parts that differ only in their formats.
struct mixture {
    const struct group *first;
    uint64_t formats[MAX_PARTS], all;
};

static bool is_packed_like(const struct group *group, const struct group *other) {
    const struct operand *model = product_weights(other, 0, 0);
    bool alike = model->tile > 1;
    for (int matrix = 0; matrix < 2 * group->part_count; matrix++)
        alike &= weights_are_tiled_alike(product_weights(group, matrix / 2, matrix % 2), model);
    return alike;
}

static bool have_one_shape(const struct group *a, const struct group *b) {
    bool same = a->part_count == b->part_count && a->product.depth == b->product.depth;
    for (int p = 0; same && p < a->part_count; p++)
        same = a->parts[p].row_length == b->parts[p].row_length;
    return same;
}

static uint64_t own_format(const struct group *group, int part) {
    return 1ULL << product_weights(group, part, 0)->type;
}

// A product of one part may use any mixture that has its format.
static struct mixture *find_mixture(struct mixture *mixtures, const struct group *group) {
    if (group->anchor != ANCHOR_PRODUCT || group->product.expert_ids != NONE || !is_packed_like(group, group))
        return NULL;
    for (struct mixture *mixture = mixtures; mixture < mixtures + MOST_MIXTURES; mixture++) {
        if (!mixture->first)
            return group->part_count > 1 ? mixture : NULL;
        bool suits =
            group->part_count > 1 ? have_one_shape(mixture->first, group) : mixture->all & own_format(group, 0);
        if (suits && is_packed_like(group, mixture->first))
            return mixture;
    }
    return NULL;
}

void share_formats(const struct target *target, struct schedule *schedule) {
    struct mixture mixtures[MOST_MIXTURES] = {0}, *mixture;
    struct group *end = schedule->groups + schedule->count;
    // Without a cap on registers, the hungriest loop would set every product's occupancy.
    if (!(target->features & FEATURE_REGISTER_CAP))
        return;
    for (const struct group *group = schedule->groups; group < end; group++) {
        if (group->part_count == 1 || !(mixture = find_mixture(mixtures, group)))
            continue;
        mixture->first = mixture->first ? mixture->first : group;
        for (int p = 0; p < group->part_count; p++) {
            mixture->formats[p] |= own_format(group, p);
            mixture->all |= own_format(group, p);
        }
    }
    for (struct group *group = schedule->groups; group < end; group++) {
        if (!(mixture = find_mixture(mixtures, group)) || __builtin_popcountll(mixture->all) > MOST_FORMATS)
            continue;
        for (int p = 0; p < group->part_count; p++)
            group->product.formats[p] = group->part_count > 1 ? mixture->formats[p] : mixture->all;
    }
}
