// Groups that are only their steps: maps and row reductions.
#include "cpu/program.h"
#include "cpu/transposed.h"

enum { FEWEST_POSITIONS = 8192 }; // that are worth a task of their own

struct map_job {
    struct program programs[MAX_PARTS];
    // An item is a row, or a tile of a map.
    int64_t items[MAX_PARTS], items_per_task[MAX_PARTS];
    int tasks[MAX_PARTS];
    int first_task; // of this run of the pool: a series takes one for each part
};

static void run_task(void *context, int task, int thread) {
    const struct map_job *map = context;
    int p = 0;
    task += map->first_task;
    while (task >= map->tasks[p])
        task -= map->tasks[p++];
    const struct program *program = &map->programs[p];
    int64_t first = task * map->items_per_task[p], count = min64(map->items_per_task[p], map->items[p] - first);
    if (program->part.anchor == ANCHOR_ROW) {
        program_run_rows(program, thread, first, count, NULL, NULL);
        return;
    }
    for (int64_t item = first; item < first + count; item++) {
        int64_t position = item * program->capacity;
        struct tile tile = {position, min64(program->capacity, program->part.positions - position), 1, 0};
        program_run_tile(program, thread, tile, (struct dots){0});
    }
}

void run_map_or_rows(struct job *job) {
    struct map_job map;
    int tasks = map.first_task = 0;
    int64_t positions = 0;
    for (int p = 0; p < job->group->part_count; p++) {
        const struct part *part = &job->group->parts[p];
        program_lay_out(&map.programs[p], job, p, 0);
        int64_t item_size = part->anchor == ANCHOR_ROW ? max64(part->row_length, 1) : map.programs[p].capacity;
        map.items[p] = divide_up(part->positions, item_size);
        map.items_per_task[p] = items_per_task(job, map.items[p], FEWEST_POSITIONS / item_size);
        map.tasks[p] = (int)divide_up(map.items[p], map.items_per_task[p]);
        tasks += map.tasks[p];
        positions += part->positions;
    }
    // In a series, a convolution may read what an earlier part writes.
    const struct step *steps = job->group->steps;
    int step_count = job->group->in_series ? 0 : job->group->step_count;
    struct transposed_scratch scratches[MAX_STEPS];
    for (int s = 0; s < step_count; s++)
        if (is_transposed_convolution(&steps[s]))
            scratches[s] = transposed_lay_out(job, &steps[s]);
    if (!job->pool)
        return;
    for (int s = 0; s < step_count; s++) {
        if (is_transposed_convolution(&steps[s])) {
            transposed_compute(job, &steps[s], scratches[s]);
            map.programs[steps[s].part].computed[s] = shared_at(job, scratches[s].result);
        }
    }
    for (int p = 0; p < job->group->part_count; p++)
        program_prepare(&map.programs[p]);
    bool shared_out = positions > FEWEST_POSITIONS;
    for (int p = 0; shared_out && map.first_task < tasks; p++) {
        int count = job->group->in_series ? map.tasks[p] : tasks;
        pool_run(job->pool, count, run_task, &map);
        map.first_task += count;
    }
    for (int task = 0; !shared_out && task < tasks; task++)
        run_task(&map, task, 0);
}
