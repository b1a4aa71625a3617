#include "kernels/upscale.h"

// Maps each element of the result, in order, to its pixel. Fails unless every side grows by a whole factor.
static bool map_pixels(const struct operand *result, const struct operand *image, struct index_map *map) {
    for (int d = 0; d < 4; d++) {
        if (!image->ne[d] || result->ne[d] % image->ne[d])
            return false;
        map_append(map, result->ne[d] / image->ne[d], 0);
        map_append(map, image->ne[d], image->stride[d]);
    }
    return true;
}

const struct group *restate_upscale(const struct group *group, struct group_copy *restated) {
    int index = 0, rank = 0;
    while (index < group->step_count && group->steps[index].code == STEP_SOURCE)
        index++;
    const struct step *step = &group->steps[index];
    if (index == group->step_count || step->code != STEP_FORMULA || step->op != OP_UPSCALE ||
        step->params.words[0] != SAMPLE_NEAREST)
        return group;
    const struct operand *result = &group->operands[step->operand], *image = result + 1;
    struct index_map pixels = {0}, map;
    for (int i = 0; i < group->operand_count; i++)
        rank += group->operands[i].map.rank;
    if (!is_float(image->type) || !map_pixels(result, image, &pixels) || !map_compose(&result->map, &pixels, &map) ||
        rank + map.rank > MAX_TOTAL_RANK)
        return group;
    struct group *made = copy_group(group, restated);
    made->operands[step->operand + 1].map = map;
    made->steps[index] = (struct step){
        .code = STEP_LOAD, .type = SINTER_F32, .part = step->part, .operand = step->operand + 1, .a = NONE, .b = NONE};
    return made;
}
