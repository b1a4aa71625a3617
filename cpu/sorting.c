#include "cpu/sorting.h"

#include <math.h>

// An integer key that sorts as the value does, with both zeros alike and NaN last.
static uint32_t sort_key(float value) {
    uint32_t middle = 1U << 31, magnitude = f32_bits(value) & ~middle;
    return isnan(value) ? UINT32_MAX : value < 0 ? middle - magnitude : middle + magnitude;
}

// A merge sort of keys that carry their index in the low half, which settles ties.
void rank_row(float *ranks, const float *values, int count, float sign) {
    uint64_t lists[2][MAX_SORTED], *from = lists[0], *to = lists[1];
    for (int i = 0; i < count; i++)
        from[i] = (uint64_t)sort_key(values[i] * sign) << 32 | (uint32_t)i;
    for (int run = 1; run < count; run *= 2) {
        for (int start = 0; start < count; start += 2 * run) {
            int middle = (int)min64(start + run, count), end = (int)min64(middle + run, count);
            for (int i = start, left = start, right = middle; i < end; i++)
                to[i] = right == end || (left < middle && from[left] < from[right]) ? from[left++] : from[right++];
        }
        uint64_t *merged = to;
        to = from;
        from = merged;
    }
    for (int i = 0; i < count; i++)
        ranks[(uint32_t)from[i]] = (float)i;
}
