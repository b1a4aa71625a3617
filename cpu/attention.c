// Flash attention. The result rows that share one KV head (a GQA group) form a family, and take its keys by chunks.
// A large family goes a panel of rows at a time, as two GEMMs. A small one, as in generation, goes "singly": as dots
// and sums that read the keys and values where they lie.
#include "cpu/access.h"
#include "cpu/job.h"
#include "cpu/softmax.h"

#include <string.h>

enum {
    CHUNK = 96,           // keys
    FEW_OPEN = CHUNK / 4, // so few open keys of a chunk are picked out
    SINGLE_ROWS = 8,      // rows that go singly in one task, which reads each chunk from memory once
    BAND_ROWS = 384,      // rows that go as panels in one task, which converts each chunk to F32 once
    MAX_PANELS = BAND_ROWS / MIN_PANEL_ROWS,
    FEWEST_MULTIPLIES = 1 << 16,
};

struct attention_job {
    const struct job *job;
    const struct variant *variant;
    const struct attention *attention;
    const struct operand *q, *k, *v, *mask, *sinks, *cells, *result; // the mask, sinks and cells may be NULL
    struct slope_constants slopes;
    int64_t key_size, value_size, keys, queries;
    int64_t key_pitch, value_pitch; // padded
    int64_t sharing;                // query heads for each KV head: the GQA ratio
    bool panels;
    int64_t band_rows, bands_per_family, bands, bands_per_task;
    int64_t queries_at, sums_at, stage_at, scores_at, masks_at; // offsets of private scratch
};

// Some rows of one family.
struct band {
    const struct attention_job *job;
    int count;
    int64_t rows[BAND_ROWS], masks[BAND_ROWS];
    float slopes[BAND_ROWS];
    int64_t keys, values, cells; // offsets of the family's keys, values and list of cells
    float *queries, *sums, *stage, *scores, *mask;
};

enum openness { ALL_MASKED, ALL_OPEN, MIXED };

// Pads the query with zeros, and scales it so that its dot with a key is the score, or the soft cap's argument.
static void read_query(const struct attention_job *job, float *query, int64_t row) {
    const struct softmax_params *params = &job->attention->params;
    read_rows(job->variant, query, 0, job->q, map_apply(&job->q->map, row), 1, job->key_size);
    job->variant->scale(query, query, params->softcap != 0 ? params->scale / params->softcap : params->scale,
                        job->key_size);
    memset(query + job->key_size, 0, (size_t)(job->key_pitch - job->key_size) * sizeof *query);
}

static struct softmax start_row(const struct attention_job *job, int64_t row) {
    float sink = -INFINITY;
    if (job->sinks)
        read_floats(job->variant, &sink, job->sinks, &(struct run){map_apply(&job->sinks->map, row), 1, 1});
    return softmax_start(sink);
}

static void write_row(const struct attention_job *job, int64_t row, float *sums, float total) {
    job->variant->scale(sums, sums, softmax_factor(total), job->value_size);
    write_floats(job->variant, job->result,
                 &(struct run){map_apply(&job->result->map, row), job->result->stride[0], job->value_size}, sums);
}

static enum openness read_mask(const struct band *band, int r, float *mask, int64_t key, int64_t count) {
    const struct attention_job *job = band->job;
    if (!job->mask)
        return ALL_OPEN;
    int64_t stride = job->mask->stride[0];
    read_floats(job->variant, mask, job->mask, &(struct run){band->masks[r] + key * stride, stride, count});
    if (job->variant->all_equal(mask, 0, count))
        return ALL_OPEN;
    if (job->variant->all_equal(mask, -INFINITY, count))
        return ALL_MASKED;
    if (band->slopes[r] != 1)
        job->variant->scale(mask, mask, band->slopes[r], count);
    return MIXED;
}

static void cap_scores(const struct attention_job *job, float *scores, int64_t count) {
    float softcap = job->attention->params.softcap, squashed[CHUNK];
    for (int64_t done = 0; softcap != 0 && done < count; done += CHUNK) {
        int64_t piece = min64(CHUNK, count - done);
        job->variant->elements[OP_TANH](squashed, scores + done, scores + done, (float[ELEMENT_PARAMS]){0}, piece);
        job->variant->scale(scores + done, squashed, softcap, piece);
    }
}

struct chunk {
    const struct float_kernels *kernels;
    struct rows rows;
};

// Where a chunk's keys lie in the cache.
struct cells {
    int64_t count, at[CHUNK];
    bool neighbours; // the cells are consecutive, and only at[0] is used
};

// The mask closes a list's padding, so a padding entry may stand for whichever cell keeps the chunk consecutive.
static void find_cells(const struct band *band, int64_t key, struct cells *cells) {
    const struct attention_job *job = band->job;
    cells->count = min64(CHUNK, job->keys - key);
    cells->at[0] = key;
    cells->neighbours = true;
    if (!job->cells)
        return;
    int64_t stride = job->cells->stride[0], limit = job->k->ne[1];
    read_integers(cells->at, job->cells, &(struct run){band->cells + key * stride, stride, cells->count});
    for (int64_t i = 0; i < cells->count; i++) {
        if (cells->at[i] < 0 || cells->at[i] >= limit)
            cells->at[i] = i && cells->at[0] + i < limit ? cells->at[0] + i : 0;
        cells->neighbours &= cells->at[i] == cells->at[0] + i;
    }
}

// If few of a chunk's keys are open to any of `rows` rows, only those stay in the cells and in the mask, which has
// `width` values for each key.
static bool drop_closed_keys(const struct band *band, struct cells *cells, int64_t rows, int64_t width) {
    uint8_t open[CHUNK];
    int64_t kept = 0, first = cells->at[0];
    for (int64_t key = 0; key < cells->count && kept <= FEW_OPEN; key++) {
        const float *mask = band->mask + key * width;
        open[kept] = (uint8_t)key;
        kept += rows == 1 ? *mask != -INFINITY : !band->job->variant->all_equal(mask, -INFINITY, rows);
    }
    if (kept == 0 || kept > FEW_OPEN || cells->count <= FEW_OPEN)
        return false;
    for (int64_t i = 0; i < kept; i++) {
        cells->at[i] = cells->neighbours ? first + open[i] : cells->at[open[i]];
        memmove(band->mask + i * width, band->mask + open[i] * width, (size_t)width * sizeof(float));
    }
    cells->count = kept;
    cells->neighbours = false;
    return true;
}

static void stage_chunk(const struct attention_job *job, const struct operand *cache, int64_t offset,
                        const struct cells *cells, float *stage) {
    int64_t size = cache->ne[0], together = cells->neighbours ? cells->count : 1;
    for (int64_t i = 0; i < cells->count; i += together)
        read_rows(job->variant, stage + i * size, size, cache, offset + cells->at[i] * cache->stride[1], together,
                  size);
}

// Keys or values, where they lie if the kernels can read them there, and else as F32 in `stage`.
static struct chunk find_chunk(const struct attention_job *job, const struct operand *cache, int64_t offset,
                               const struct cells *cells, float *stage) {
    if (has_plain_rows(cache) && cells->neighbours)
        return (struct chunk){&job->variant->floats[cache->type],
                              rows_at(cache, offset + cells->at[0] * cache->stride[1])};
    stage_chunk(job, cache, offset, cells, stage);
    return (struct chunk){&job->variant->floats[SINTER_F32],
                          {(const uint8_t *)stage, cache->ne[0] * (int64_t)sizeof(float)}};
}

// A masked key's value is never read, since zero times garbage may be NaN.
static void add_open_values(const struct band *band, float *sums, int rows, struct chunk values, const float *mask,
                            int64_t count) {
    const struct attention_job *job = band->job;
    for (int64_t first = 0, end = 0; first < count; first = end + 1) {
        for (end = mask ? first : count; end < count && mask[end] != -INFINITY;)
            end++;
        struct rows open = {values.rows.at + first * values.rows.pitch, values.rows.pitch};
        if (end > first)
            values.kernels->add_rows(sums, job->value_pitch, open, end - first, job->value_size,
                                     &(struct columns){band->scores + first, 1, CHUNK, rows});
    }
}

static bool has_mask_of_previous(const struct band *band, int r) {
    return band->masks[r] == band->masks[r - 1] && band->slopes[r] == band->slopes[r - 1];
}

// Rows that have the same mask, as the heads of one query do, go a few at a time.
static void meet_chunk_singly(const struct band *band, int first, int rows, struct softmax *softmax, int64_t key) {
    const struct attention_job *job = band->job;
    const struct variant *variant = job->variant;
    struct chunk keys = {0}, values = {0};
    bool has_all = false;
    for (int r = 0, few = 0; r < rows; r += few) {
        for (few = 1; few < FEW_COLUMNS && r + few < rows && has_mask_of_previous(band, first + r + few);)
            few++;
        enum openness openness = read_mask(band, first + r, band->mask, key, min64(CHUNK, job->keys - key));
        if (openness == ALL_MASKED)
            continue;
        struct cells cells;
        find_cells(band, key, &cells);
        bool sparse = openness == MIXED && drop_closed_keys(band, &cells, 1, 1);
        int64_t count = cells.count;
        if (sparse || !has_all) {
            has_all = !sparse;
            keys = find_chunk(job, job->k, band->keys, &cells, band->stage);
            values = find_chunk(job, job->v, band->values, &cells, band->stage + CHUNK * job->key_size);
        }
        keys.kernels->dot_rows(band->scores, CHUNK, keys.rows, count, job->key_size,
                               &(struct columns){band->queries + r * job->key_pitch, 1, job->key_pitch, few});
        for (int64_t i = 0; i < few; i++) {
            float *scores = band->scores + i * CHUNK, *sums = band->sums + (r + i) * job->value_pitch;
            cap_scores(job, scores, count);
            if (openness == MIXED)
                variant->mask_scores(scores, band->mask, count);
            float shrink = softmax_add(variant, &softmax[r + i], scores, scores, count);
            if (shrink != 1)
                variant->scale(sums, sums, shrink, job->value_size);
        }
        add_open_values(band, band->sums + r * job->value_pitch, few, values, openness == MIXED ? band->mask : NULL,
                        count);
    }
}

static void attend_singly(const struct band *band, int first, int rows) {
    const struct attention_job *job = band->job;
    struct softmax softmax[SINGLE_ROWS];
    for (int r = 0; r < rows; r++) {
        read_query(job, band->queries + r * job->key_pitch, band->rows[first + r]);
        softmax[r] = start_row(job, band->rows[first + r]);
    }
    memset(band->sums, 0, (size_t)(rows * job->value_pitch) * sizeof(float));
    for (int64_t key = 0; key < job->keys; key += CHUNK)
        meet_chunk_singly(band, first, rows, softmax, key);
    for (int r = 0; r < rows; r++)
        write_row(job, band->rows[first + r], band->sums + r * job->value_pitch, softmax[r].total);
}

// Some of a band's rows, side by side: element i of each is in a run of `panel_rows` floats.
struct panel {
    int first, count;
    float *queries, *sums;
    struct panel_softmax softmax;
};

// If the chunk is partly masked, leaves its mask as a panel. The scores are overwritten.
static enum openness read_panel_mask(const struct band *band, const struct panel *panel, int64_t key, int64_t count) {
    const struct variant *variant = band->job->variant;
    float *rows = band->scores;
    enum openness all = ALL_OPEN;
    for (int r = 0, at = panel->first; r < panel->count; r++, at++, rows += CHUNK) {
        if (r && has_mask_of_previous(band, at)) {
            memcpy(rows, rows - CHUNK, CHUNK * sizeof *rows);
            continue;
        }
        enum openness openness = read_mask(band, at, rows, key, count);
        all = r == 0 || openness == all ? openness : MIXED;
    }
    if (all != MIXED)
        return all;
    variant->fill(rows, 0, (int64_t)(variant->panel_rows - panel->count) * CHUNK);
    variant->transpose(band->mask, variant->panel_rows, band->scores, CHUNK, variant->panel_rows, round_up(count, 4));
    return MIXED;
}

static void meet_chunk_as_panels(const struct band *band, struct panel *panels, int panel_count, int64_t key) {
    const struct attention_job *job = band->job;
    const struct variant *variant = job->variant;
    int64_t width = variant->panel_rows;
    float *keys = band->stage, *values = keys + CHUNK * job->key_size;
    bool has_all = false;
    for (struct panel *panel = panels; panel < panels + panel_count; panel++) {
        enum openness openness =
            job->mask ? read_panel_mask(band, panel, key, min64(CHUNK, job->keys - key)) : ALL_OPEN;
        if (openness == ALL_MASKED)
            continue;
        struct cells cells;
        find_cells(band, key, &cells);
        bool sparse = openness == MIXED && drop_closed_keys(band, &cells, panel->count, width);
        int64_t count = cells.count;
        if (sparse || !has_all) {
            stage_chunk(job, job->k, band->keys, &cells, keys);
            stage_chunk(job, job->v, band->values, &cells, values);
            has_all = !sparse;
        }
        memset(band->scores, 0, (size_t)(count * width) * sizeof(float));
        variant->multiply(band->scores, width, panel->queries, job->key_size,
                          (struct columns){keys, 1, job->key_size, count});
        cap_scores(job, band->scores, count * width);
        if (openness == MIXED)
            variant->mask_scores(band->scores, band->mask, count * width);
        variant->weigh_panel(&panel->softmax, band->scores, count, panel->sums, job->value_size);
        variant->multiply(panel->sums, width, band->scores, count,
                          (struct columns){values, job->value_size, 1, job->value_size});
    }
}

static void start_panel(const struct band *band, struct panel *panel, int first) {
    const struct attention_job *job = band->job;
    const struct variant *variant = job->variant;
    int64_t width = variant->panel_rows;
    *panel = (struct panel){.first = first,
                            .count = (int)min64(width, band->count - first),
                            .queries = band->queries + first * job->key_pitch,
                            .sums = band->sums + first * job->value_pitch};
    variant->fill(band->stage, 0, width * job->key_pitch);
    for (int r = 0; r < panel->count; r++) {
        read_query(job, band->stage + r * job->key_pitch, band->rows[first + r]);
        struct softmax start = start_row(job, band->rows[first + r]);
        panel->softmax.top[r] = start.top;
        panel->softmax.total[r] = start.total;
    }
    variant->transpose(panel->queries, width, band->stage, job->key_pitch, width, job->key_pitch);
    variant->fill(panel->sums, 0, width * job->value_pitch);
}

// A GEMM cannot leave out masked values, so a row that is not finite may have met garbage, and is left unwritten.
static void finish_panel(const struct band *band, const struct panel *panel, bool *unwritten) {
    const struct attention_job *job = band->job;
    const struct variant *variant = job->variant;
    variant->transpose(band->stage, job->value_pitch, panel->sums, variant->panel_rows, job->value_pitch,
                       variant->panel_rows);
    for (int r = 0, at = panel->first; r < panel->count; r++, at++) {
        float *sums = band->stage + r * job->value_pitch;
        unwritten[at] = job->mask && !isfinite(variant->sum_squares(sums, job->value_size));
        if (!unwritten[at])
            write_row(job, band->rows[at], sums, panel->softmax.total[r]);
    }
}

static void attend_as_panels(const struct band *band) {
    const struct attention_job *job = band->job;
    struct panel panels[MAX_PANELS];
    bool unwritten[BAND_ROWS] = {false};
    int count = 0;
    for (int first = 0; first < band->count; first += job->variant->panel_rows)
        start_panel(band, &panels[count++], first);
    for (int64_t key = 0; key < job->keys; key += CHUNK)
        meet_chunk_as_panels(band, panels, count, key);
    for (int p = 0; p < count; p++)
        finish_panel(band, &panels[p], unwritten);
    for (int r = 0; r < band->count; r++)
        if (unwritten[r])
            attend_singly(band, r, 1);
}

static void find_band(struct band *band, int64_t index) {
    const struct attention_job *job = band->job;
    int64_t heads = job->attention->heads, families = heads / job->sharing, family = index / job->bands_per_family;
    // Last queries first: under a causal mask they take longest.
    int64_t first = (job->bands_per_family - 1 - index % job->bands_per_family) * job->band_rows;
    band->count = (int)min64(job->band_rows, job->sharing * job->queries - first);
    for (int r = 0; r < band->count; r++) {
        int64_t head = family % families * job->sharing + (first + r) % job->sharing;
        int64_t query = (first + r) / job->sharing;
        band->rows[r] = (family / families * job->queries + query) * heads + head;
        band->masks[r] = job->mask ? map_apply(&job->mask->map, band->rows[r]) : 0;
        band->slopes[r] = job->slopes.first != 0 ? alibi_slope(job->slopes, head) : 1;
    }
    band->keys = map_apply(&job->k->map, band->rows[0]);
    band->values = map_apply(&job->v->map, band->rows[0]);
    band->cells = job->cells ? map_apply(&job->cells->map, band->rows[0]) : 0;
}

static void run_task(void *context, int task, int thread) {
    const struct attention_job *job = context;
    struct band band = {.job = job,
                        .queries = private_at(job->job, thread, job->queries_at),
                        .sums = private_at(job->job, thread, job->sums_at),
                        .stage = private_at(job->job, thread, job->stage_at),
                        .scores = private_at(job->job, thread, job->scores_at),
                        .mask = private_at(job->job, thread, job->masks_at)};
    int64_t first = task * job->bands_per_task, end = min64(first + job->bands_per_task, job->bands);
    for (int64_t index = first; index < end; index++) {
        find_band(&band, index);
        if (job->panels)
            attend_as_panels(&band);
        else
            attend_singly(&band, 0, band.count);
    }
}

static void choose_bands(struct attention_job *job) {
    int64_t heads = job->attention->heads, rows = job->attention->rows, panel = job->variant->panel_rows;
    job->sharing = greatest_divisor(heads / job->k->ne[2], heads / job->v->ne[2]);
    int64_t family = job->sharing * job->queries;
    job->panels = family > max64(SINGLE_ROWS, panel / 3);
    job->band_rows = job->panels ? min64(BAND_ROWS, round_up(items_per_task(job->job, rows, 1), panel))
                                 : min64(SINGLE_ROWS, divide_up(rows, job->job->threads));
    job->bands_per_family = divide_up(family, job->band_rows);
    job->bands = rows / family * job->bands_per_family;
    int64_t band_cost = min64(job->band_rows, family) * max64(job->keys, 1) * (job->key_size + job->value_size);
    job->bands_per_task = max64(FEWEST_MULTIPLIES / band_cost, divide_up(job->bands, 1 << 20));
}

void run_attention(struct job *job) {
    const struct attention *attention = &job->group->attention;
    const struct operand *operands = job->group->operands;
    struct attention_job work = {.job = job,
                                 .variant = job->variant,
                                 .attention = attention,
                                 .q = &operands[attention->q],
                                 .k = &operands[attention->k],
                                 .v = &operands[attention->v],
                                 .mask = attention->mask == NONE ? NULL : &operands[attention->mask],
                                 .sinks = attention->sinks == NONE ? NULL : &operands[attention->sinks],
                                 .cells = attention->cells == NONE ? NULL : &operands[attention->cells],
                                 .result = &operands[attention->result],
                                 .slopes = slope_constants(attention->params.max_bias, attention->heads)};
    work.key_size = work.k->ne[0];
    work.value_size = work.v->ne[0];
    work.keys = attention->keys;
    work.queries = work.q->ne[1];
    work.key_pitch = round_up(work.key_size, PADDING);
    work.value_pitch = round_up(work.value_size, PADDING);
    choose_bands(&work);
    int64_t *used = &job->private_bytes;
    work.queries_at = claim_floats(used, BAND_ROWS * work.key_pitch);
    work.sums_at = claim_floats(used, BAND_ROWS * work.value_pitch);
    work.stage_at = claim_floats(used, max64(CHUNK, MAX_PANEL_ROWS) * (work.key_pitch + work.value_pitch));
    work.scores_at = claim_floats(used, (int64_t)MAX_PANEL_ROWS * CHUNK);
    work.masks_at = claim_floats(used, (int64_t)MAX_PANEL_ROWS * CHUNK);
    if (job->pool)
        pool_run(job->pool, (int)divide_up(work.bands, work.bands_per_task), run_task, &work);
}
