// Each node of each case is offered to its op's rule with every other type, and the table lists those it takes.
#include "tests/ops/manual.h"

#include "tests/ops/cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char preface[] =
    "# Ops\n\n"
    "<!-- Written by `build/test-backend-ops support --output markdown`. -->\n\n"
    "Every device takes the same ops and types. `floats` are F32, F16, BF16 and F8_E4M3, `integers` are I8 to I64, and "
    "`blocks`\n"
    "are all the [weight formats](formats.md). Sources are in ggml's order. An op that is declined goes to the host's\n"
    "other back ends, and `SINTER_LOG=info` says why.\n\n"
    "The plugin also takes the host's views, and restates `CONT`, `DUP` and `SET` as `CPY`, `ADD1` and `ACC` as "
    "`ADD`,\n"
    "`OUT_PROD` as `MUL_MAT`, and `ROPE_BACK` as `ROPE`. `SLEEP` is a pause on the host.\n"
    "It declines training ops and custom callbacks.\n\n"
    "| Op | Sources | Result |\n"
    "|---|---|---|\n";

enum { RESULT = MAX_SOURCES };
typedef bool type_set[TYPE_LIMIT];

static bool retype(struct layout *layout, sinter_type type) {
    layout->type = type;
    return layout_make_contiguous(layout) == SINTER_OK;
}

// Changes the type of one tensor or, `together`, of all that share its type.
static void offer(const struct graph *graph, const struct node *node, int changed, sinter_type type, bool together,
                  type_set *taken) {
    struct op_call call = node_call(graph, node);
    struct layout layouts[RESULT + 1];
    if (changed != RESULT && !call.sources[changed])
        return;
    sinter_type old = changed == RESULT ? node->layout.type : call.sources[changed]->type;
    for (int t = 0; t <= RESULT; t++) {
        if (t != RESULT && !call.sources[t])
            continue;
        layouts[t] = t == RESULT ? node->layout : *call.sources[t];
        if ((t == changed || (together && layouts[t].type == old)) && !retype(&layouts[t], type))
            return;
        if (t != RESULT)
            call.sources[t] = &layouts[t];
    }
    if (op_table[node->op].rule(&call, &layouts[RESULT]) != SINTER_OK)
        return;
    for (int t = 0; t <= RESULT; t++)
        if (t == RESULT || call.sources[t])
            taken[t][layouts[t].type] = true;
}

static void survey(struct scene *scene) {
    type_set(*taken)[RESULT + 1] = scene->visitor;
    for (int i = 0; i < scene->graph.count; i++) {
        const struct node *node = &scene->graph.nodes[i];
        for (int type = 0; type < TYPE_LIMIT && node_has_work(&scene->graph, i); type++)
            for (int way = 0; way < 2 * (RESULT + 1) && type_info(type); way++)
                if (!taken[node->op][way / 2][type])
                    offer(&scene->graph, node, way / 2, type, way % 2, taken[node->op]);
    }
}

// Prints nothing for an empty set.
static void print_types(const type_set types, const char *before) {
    static const char *const classes[] = {
        [CLASS_FLOAT] = "floats", [CLASS_INTEGER] = "integers", [CLASS_BLOCK] = "blocks"};
    for (int class = 0; class < COUNT_OF(classes); class ++) {
        bool all = true;
        for (int type = 0; type < TYPE_LIMIT; type++)
            all &= !type_info(type) || (int)type_info(type)->class != class || types[type];
        for (int type = 0; type < TYPE_LIMIT; type++) {
            if (!types[type] || (int)type_info(type)->class != class)
                continue;
            printf("%s%s", before, all ? classes[class] : type_info(type)->name);
            before = ", ";
            if (all)
                break;
        }
    }
}

static int by_name(const void *a, const void *b) {
    return strcmp(op_table[*(const int *)a].name, op_table[*(const int *)b].name);
}

void print_ops_manual(void) {
    static type_set taken[OP_COUNT][RESULT + 1], none;
    static struct scene scene = {.visit = survey, .visitor = taken};
    every_case(&scene);
    int ops[OP_COUNT];
    for (int op = 0; op < OP_COUNT; op++)
        ops[op] = op;
    qsort(ops, OP_COUNT, sizeof *ops, by_name);
    printf("%s", preface);
    EACH(int, op, ops) {
        if (memcmp(taken[*op][RESULT], none, sizeof none) == 0)
            continue;
        printf("| `%s` |", op_table[*op].name);
        for (int t = 0; t <= RESULT; t++)
            print_types(taken[*op][t], t == RESULT ? " | " : t ? "; " : " ");
        puts(" |");
    }
}
