#include "cpu/column_order.h"

#include "cpu/access.h"

#include <string.h>

void order_lay_out(struct column_order *order, struct job *job, int64_t widest) {
    const struct product *product = &job->group->product;
    int64_t classes = product->experts + 2, index_bytes = sizeof(int32_t);
    order->widest = widest;
    order->slice_count = min64(product->columns, classes + product->columns / widest);
    order->offsets.slices = claim_bytes(&job->shared_bytes, order->slice_count * (int64_t)sizeof *order->slices);
    order->offsets.column_at = claim_bytes(&job->shared_bytes, product->columns * index_bytes);
    order->offsets.place_of = claim_bytes(&job->shared_bytes, product->columns * index_bytes);
    order->offsets.ends = claim_bytes(&job->shared_bytes, classes * index_bytes);
}

static int32_t chosen_matrix(const struct group *group, int64_t column) {
    const struct operand *ids = &group->operands[group->steps[group->product.expert_ids].operand];
    int64_t id = 0;
    read_integers(&id, ids, &(struct run){map_apply(&ids->map, column), 0, 1});
    return (int32_t)(id >= 0 && id < group->product.experts ? id : group->product.experts + (id == SKIPPED_ID));
}

// A counting sort.
void order_columns(struct column_order *order, const struct job *job) {
    const struct product *product = &job->group->product;
    order->slices = shared_at(job, order->offsets.slices);
    order->column_at = shared_at(job, order->offsets.column_at);
    order->place_of = shared_at(job, order->offsets.place_of);
    int32_t *ends = shared_at(job, order->offsets.ends);
    memset(ends, 0, (size_t)(product->experts + 2) * sizeof *ends);
    for (int64_t column = 0; column < product->columns; column++)
        ends[chosen_matrix(job->group, column)]++;
    order->slice_count = 0;
    for (int32_t matrix = 0, start = 0; matrix < product->experts + 2; matrix++) {
        int32_t count = ends[matrix];
        for (int64_t done = 0; done < count; done += order->widest)
            order->slices[order->slice_count++] =
                (struct column_slice){start + done, min64(order->widest, count - done), matrix};
        ends[matrix] = start;
        start += count;
    }
    for (int32_t column = 0; column < product->columns; column++) {
        int32_t place = ends[chosen_matrix(job->group, column)]++;
        order->place_of[column] = place;
        order->column_at[place] = column;
    }
}
