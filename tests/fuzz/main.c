// test-fuzz: seeded random graphs against the reference. A graph that fails is shrunk and printed.
#include "backend/registry.h"
#include "harness/trial.h"
#include "tests/fuzz/random_graph.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "usage: test-fuzz [options]\n"
                            "  -b NAME           the device; cpu unless given\n"
                            "  --count N         how many graphs; 300 unless given\n"
                            "  --first N         the first graph's seed\n"
                            "  --shard I/N       every Nth of them, from the Ith, counting from 1\n"
                            "  --lowest-limits   64 threads, 16 KiB of shared memory, no subgroups, 64-bit indices\n"
                            "  --fused-only      leave out the unfused runs, which take most of a GPU's compiles\n"
                            "  --plans-only      look for races in the fused groups, and run nothing\n";

enum verdict { RIGHT, WRONG, ILL_CONDITIONED };
enum { MOST_FAILURES = 5 };

static struct {
    const char *device_name;
    long count, first, shard, shards;
    bool lowest_limits, fused_only, plans_only;
} options = {.device_name = "cpu", .count = 300, .first = 1, .shard = 1, .shards = 1};

static struct {
    sinter_device *device;
    enum verdict verdict;
    struct sigaction handlers[NSIG];
    bool printing;
    int nodes, groups; // of the latest graph
    char reason[MESSAGE_SIZE], repeat[PATH_SIZE];
} run;

static void print_node(const struct graph *graph, int index) {
    const struct node *node = &graph->nodes[index];
    const int64_t *nb = node->layout.nb;
    struct text text = {0};
    node_describe(node, &text);
    for (int s = 0; s < MAX_SOURCES; s++)
        if (node->sources[s] != NO_NODE)
            text_printf(&text, "%s%%%d", s ? ", " : " of ", node->sources[s]);
    if (node->root != index)
        text_printf(&text, " in %%%d at byte %" PRId64 ", strides %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
                    node->root, node->offset, nb[0], nb[1], nb[2], nb[3]);
    if (op_table[node->op].float_params)
        text_printf(&text, " with %g, %g", node->params.k[0], node->params.k[1]);
    printf("    %%%d = %s%s\n", index, text.failed ? "?" : text.data,
           node->kept && node->op != OP_NONE ? ", kept" : "");
    text_free(&text);
}

static sinter_status check_every_way(const struct scene *scene, const struct truth *truth) {
    double error = 0;
    for (int fusion = 1; fusion >= options.fused_only; fusion--)
        for (enum placement placement = PLACE_APART; placement <= PLACE_RECYCLED; placement++)
            TRY(check_on_device(run.device, scene, truth, placement, fusion, &error));
    return SINTER_OK;
}

static sinter_status check_plans(const struct scene *scene) {
    TRY(check_fusion(scene, &run.groups));
    TRY(check_for_races(scene, PLACE_APART));
    return check_for_races(scene, PLACE_RECYCLED);
}

static enum verdict check_results(const struct scene *scene) {
    struct truth truth;
    enum verdict verdict = truth_find(&truth, scene, 0) == SINTER_OK ? RIGHT : WRONG;
    truth.for_any_device = true; // which is what the conditioning allows for
    if (verdict == RIGHT && !is_well_conditioned(&truth))
        verdict = ILL_CONDITIONED;
    if (verdict == RIGHT && check_every_way(scene, &truth) != SINTER_OK)
        verdict = WRONG;
    truth_free(&truth);
    return verdict;
}

static void judge_scene(struct scene *scene) {
    run.nodes = 0;
    for (int i = 0; i < scene->graph.count; i++) {
        run.nodes += node_has_work(&scene->graph, i);
        if (run.printing)
            print_node(&scene->graph, i);
    }
    run.verdict = check_plans(scene) != SINTER_OK ? WRONG : options.plans_only ? RIGHT : check_results(scene);
    if (run.verdict == WRONG)
        (void)snprintf(run.reason, sizeof run.reason, "%s", sinter_last_error());
}

static enum verdict judge(struct random_graph drawn) {
    static struct scene scene = {.visit = judge_scene};
    CASE(&scene, "FUZZ", "seed=%" PRIu64, drawn.seed) {
        random_graph_build(drawn, &scene);
        scene.runs = 2;
    }
    return run.verdict;
}

// Leaves out moves for as long as the graph still fails.
static void shrink_and_print(struct random_graph drawn) {
    printf("graph %" PRIu64 ": FAIL  %s\n%s", drawn.seed, run.reason, run.repeat);
    (void)fflush(stdout);
    for (bool shrunk = run.device->failure == SINTER_OK; shrunk;) {
        shrunk = false;
        for (int move = MAX_MOVES - 1; move >= 0; move--) {
            struct random_graph smaller = {drawn.seed, drawn.moves & ~(1U << move)};
            if (smaller.moves != drawn.moves && judge(smaller) == WRONG) {
                drawn = smaller;
                shrunk = true;
            }
        }
    }
    run.printing = true;
    judge(drawn);
    run.printing = false;
    printf("    shrunk: %s\n", run.reason);
}

// The fault comes again once this returns, and goes to whoever handled it before, such as a sanitizer.
static void name_the_graph(int signal_number) {
    (void)!write(STDOUT_FILENO, run.repeat, strlen(run.repeat));
    (void)sigaction(signal_number, &run.handlers[signal_number], NULL);
}

static bool read_number(const char *text, char end, long least, long *value) {
    char *rest;
    *value = strtol(text, &rest, 10);
    return rest != text && *rest == end && *value >= least && *value <= INT32_MAX;
}

static bool apply_option(int option) {
    switch (option) {
    case 'b':
        options.device_name = optarg;
        return true;
    case 'N':
        return read_number(optarg, '\0', 1, &options.count);
    case 'F':
        return read_number(optarg, '\0', 0, &options.first);
    case 'S':
        return read_number(optarg, '/', 1, &options.shard) &&
               read_number(strchr(optarg, '/') + 1, '\0', options.shard, &options.shards);
    case 'L':
        return options.lowest_limits = true;
    case 'P':
        return options.plans_only = true;
    case 'U':
        return options.fused_only = true;
    default:
        return false;
    }
}

static bool parse(int count, char **arguments) {
    static const struct option known[] = {{"count", required_argument, NULL, 'N'},
                                          {"first", required_argument, NULL, 'F'},
                                          {"shard", required_argument, NULL, 'S'},
                                          {"lowest-limits", no_argument, NULL, 'L'},
                                          {"fused-only", no_argument, NULL, 'U'},
                                          {"plans-only", no_argument, NULL, 'P'},
                                          {0}};
    for (int option; (option = getopt_long(count, arguments, "b:", known, NULL)) != -1;)
        if (!apply_option(option))
            return false;
    return optind == count;
}

static void lower_limits(struct target *target) {
    target->max_threads = 64;
    target->shared_bytes = 16384;
    target->subgroup = 0;
    target->wide_index = true;
    device_forget_plans(run.device);
}

int main(int count, char **arguments) {
    if (!parse(count, arguments)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    if (device_open_named(options.device_name, &run.device) != SINTER_OK) {
        puts(sinter_last_error());
        return 1;
    }
    if (options.lowest_limits)
        lower_limits(&run.device->target);
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (int i = 0; i < COUNT_OF(crashes); i++)
        (void)sigaction(crashes[i], &(struct sigaction){.sa_handler = name_the_graph}, &run.handlers[crashes[i]]);
    long passed = 0, failed = 0, shortened = 0, nodes = 0, groups = 0;
    for (long i = options.shard - 1; i < options.count && failed < MOST_FAILURES; i += options.shards) {
        struct random_graph drawn = random_graph_from((uint64_t)(options.first + i));
        (void)snprintf(run.repeat, sizeof run.repeat, "    repeat: %s -b %s --first %ld --count 1%s\n",
                       program_invocation_name, options.device_name, options.first + i,
                       options.lowest_limits ? " --lowest-limits" : "");
        uint32_t all_moves = drawn.moves;
        while (judge(drawn) == ILL_CONDITIONED && drawn.moves)
            drawn.moves >>= 2;
        shortened += drawn.moves != all_moves;
        nodes += run.nodes;
        groups += run.groups;
        *(run.verdict == RIGHT ? &passed : &failed) += 1;
        if (run.verdict != RIGHT)
            shrink_and_print(drawn);
    }
    device_close(run.device);
    printf("%ld nodes in %ld groups; %ld graphs were cut short where they became ill-conditioned\n", nodes, groups,
           shortened);
    printf("%ld passed, %ld failed\n", passed, failed);
    return failed != 0;
}
