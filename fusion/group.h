// A group: one anchor, with a short list of steps on its loads and stores. An unfused op is a group of one.
#ifndef SINTER_GROUP_H
#define SINTER_GROUP_H

#include "fusion/operand.h"

enum {
    NONE = -1,
    MAX_PARTS = 4,
    MAX_DRAFT_PARTS = MAX_PARTS + 1, // a joining node has its own until it merges
    INPUT_PART = MAX_DRAFT_PARTS,    // the steps that make a product's shared input
    MAX_STEPS = 96,
    MAX_GROUP_NODES = 24,
    MAX_OPERANDS = 16,
    MAX_TOTAL_RANK = 48,         // of a group's maps. Each digit takes four words of a launch's arguments
    MAX_FORMULAS = 3,            // each formula puts the shapes of its tensors among those arguments
    MATVEC_COLUMNS = 4,          // a product with more columns is usually a GEMM: see is_gemm()
    NORM_COLUMNS = 64,           // on every device, a product of up to so many absorbs the norm before it
    LONGEST_CROSSWISE_ROW = 512, // a few threads can hold it, so that neighbouring rows may be the neighbours in memory
    MOST_NORMED_EXPERTS = 16,    // of one token, that can each repeat the norm before them. They are never a GEMM
};

enum anchor { ANCHOR_MAP, ANCHOR_ROW, ANCHOR_PRODUCT, ANCHOR_ATTENTION, ANCHOR_ROUTINE };

static inline bool runs_alone(enum anchor anchor) {
    return anchor == ANCHOR_ATTENTION || anchor == ANCHOR_ROUTINE;
}

// Each step makes one value for every position of its part. `a` and `b` are earlier steps, or NONE.
enum step_code {
    STEP_LOAD,    // from `operand`; from row `b` of it, if there is a `b`. If `op` is ADD_ID, SKIPPED_ID gives -0
    STEP_STORE,   // `a` to `operand`; to row `b` of it, if there is a `b`
    STEP_ELEMENT, // `op` on `a` and `b`, with parameters `k`
    STEP_CONVERT, // `a`, rounded to `type`
    STEP_SLOPE,   // the ALiBi slope of the head that `operand`'s map gives; `k` is the maximum bias and head count
    STEP_INDEX,   // the number that `operand`'s map gives
    STEP_FORMULA, // `op`'s formula, over `tensors` operands from `operand`, whose map gives the element wanted
    STEP_SOURCE,  // makes no value: a formula or a routine uses `operand`
    STEP_ROPE, // `a` rotated by position `b`, with frequency factors `operand` or NONE. A float `b` may differ by pair
    STEP_RMS_NORM,   // `a` over its row's root mean square, with epsilon k[0]
    STEP_NORM,       // `a` less its row's mean, over the deviation, likewise
    STEP_L2_NORM,    // `a` over its row's length, or over k[0] if that is more
    STEP_SOFT_MAX,   // `a` along its row, with sink `b`
    STEP_SUM,        // the sum of `a` along its row, times k[0]
    STEP_RANK,       // how many values of its row sort before `a`, once multiplied by k[0], which is 1 or -1;
                     // or any number from k[1] up, if it is that or more
    STEP_DOT,        // the product of weights `operand` and the group's input
    STEP_EXPERT_IDS, // makes no value: `operand`'s map takes each column of a product to the id of its matrix
};

struct step {
    enum step_code code;
    enum op op;
    sinter_type type; // of the value: integers stay exact, everything else is computed in F32
    int part, operand, a, b, tensors;
    union {
        union op_params params;
        float k[ELEMENT_PARAMS];
    };
};

// Pair i rotates by position * 2^(i * log2_ratio) / factor * (freq_scale + ramp * ramp_gain), and grows by `gain`.
// The ramp is 1 - (i - ramp_start) * ramp_slope, held within [0, 1].
struct rope_constants {
    float log2_ratio, freq_scale, ramp_start, ramp_slope, ramp_gain, gain;
};

// Work over one run of positions. Parts of a group are independent, and share a launch and a product's input.
struct part {
    enum anchor anchor;
    int64_t positions;
    int64_t row_length;      // ROW: the length reduced. PRODUCT: the weights' row count
    int reduction;           // ROW: a norm, SOFT_MAX, SUM or RANK step
    int dots[2];             // PRODUCT: one DOT step, or two that meet in the same value, as gate and up do
    int64_t head_size;       // non-zero if the part has a ROPE step, whose two values must then be computed together
    struct rope_params rope; // the mode is adjacent or NEOX
    struct rope_constants rotation;
};

// A convolution is a product whose weights are the patches of an image [width, height, channels, batch]: a row for
// each place of the window, across and then down, holding the kernel's taps for each channel in turn.
struct window {
    int64_t size[2], places[2]; // all zero unless it is a convolution
    int64_t stride[2], pad[2], dilation[2];
    bool swapped; // the patches are the input instead: see kernels/swap.h
};

// A GEMM's input in BF16, in one tile of columns: see kernels/handover.h. Weights of each run gap have a copy.
// For F16 weights it is instead in F16, in any number of tiles, and each column has a scale.
struct narrowed_form {
    int64_t depth, columns; // with those that fill up the tiles
    int64_t scaled_columns; // for F16, all of them. Else 0
    int copies;             // 0 if there is no such form
    bool is_wide;           // scattered stores would cost more than a launch that narrows it
    int stage_k_blocks, run_gaps[MAX_PARTS];
    int operand;         // that holds it
    int records, normed; // for a norm: the sums of squares that each column has, and the writer's step. Else 0
};

// A weight operand's map takes a column, or its expert's id, to the start of its matrix.
struct product {
    int64_t depth, columns; // K and N
    int input;              // a step of INPUT_PART
    // An RMS_NORM step of INPUT_PART, or NONE. Only multiplications follow it, so it may scale the dots instead.
    int norm;
    int expert_ids; // of a grouped product: an EXPERT_IDS step of INPUT_PART, or NONE
    // How many experts the ids choose from. An id out of range gives its column NaN, or zeros for SKIPPED_ID.
    int64_t experts;
    enum precision precision; // see product_precision
    bool weighs_values;       // see node_weighs_values
    struct window window;
    // Set by kernels/ if these columns are only a slice of the group's. Else zero.
    int64_t first_column, all_columns;
    struct narrowed_form narrowed_input; // set by kernels/handover.h
    uint64_t formats[MAX_PARTS];         // a bit for each type, or 0. Set by kernels/mixed_formats.h
};

// Each operand's map takes a row of the result (head, then query, then batch) to the start of what that row uses.
struct attention {
    int q, k, v, mask, sinks, result; // operands; mask and sinks may be NONE
    // NONE, or each batch's list of the cache's cells, one for each key. The mask must close an entry that names
    // none, which reads some other cell.
    int cells;
    int64_t rows, heads, keys;
    struct softmax_params params;

    // Set by kernels/: see kernels/rounds.h.
    int round, later_rounds;
    int copies;         // 0, or the operand that holds the keys as F16. The next holds the values
    int64_t scratch;    // where the space after the copies starts
    bool always_merges; // even one split, as only the merge can hand the result over
};

struct group {
    enum anchor anchor;
    int part_count, step_count, operand_count, node_count;
    bool in_series; // ROW: the parts are not independent, and each must end before the next starts
    int slices;     // of a series: equal shares of every part's rows, each of which depends on no other
    struct part parts[MAX_DRAFT_PARTS];
    int64_t arranged_pixels;     // of a plane of the image that it hands over, or takes: see kernels/handover.h
    struct narrowed_form handed; // of the result that it hands over. A norm's weights are the operand before
    struct product product;
    struct attention attention;
    struct step *steps;
    struct operand *operands;
    int nodes[MAX_GROUP_NODES]; // for messages and profiles
};

// Room for a group that restates another.
struct group_copy {
    struct group group;
    struct step steps[MAX_STEPS];
    struct operand operands[MAX_OPERANDS];
};

struct group *copy_group(const struct group *group, struct group_copy *copy);

// Makes room for the group's counts of operands and steps, in one allocation that `operands` owns.
sinter_status group_allocate(struct group *group);
int count_steps(const struct step *steps, int step_count, enum step_code code);

static inline bool group_sorts(const struct group *group) {
    return count_steps(group->steps, group->step_count, STEP_RANK);
}

static inline bool is_convolution(const struct group *group) {
    return group->product.window.size[0] && !group->product.window.swapped;
}

struct rope_constants rope_constants(const struct rope_params *rope);

// Head h has slope 2^(-(h + 1) * first) if h < split, and 2^(-(2 * (h - split) + 1) * first / 2) after that.
struct slope_constants {
    float first, split;
};
struct slope_constants slope_constants(float max_bias, int64_t heads);

#endif
