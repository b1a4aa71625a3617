// test-backend-ops: runs the conformance suite on every device, against the reference.
#include "backend/registry.h"
#include "harness/filter.h"
#include "harness/timing.h"
#include "tests/features.h"
#include "tests/ops/cases.h"
#include "tests/ops/manual.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: test-backend-ops [test|perf|support] [options]\n"
    "  test                  check each case against the reference: fused and unfused, apart and in recycled memory\n"
    "  perf                  check each case, then time it\n"
    "  support               say which cases each device accepts\n"
    "  -b NAME               a device or a back end, such as vulkan0 or vulkan; may be repeated\n"
    "  -o OP,...             ops, such as MUL_MAT, or whole case names\n"
    "  -p REGEX              cases whose parameters match\n"
    "  --output console|csv  or, with support, markdown: docs/ops.md\n"
    "  --full                add the sweeps and the sizes of real models\n"
    "  --seed N              other inputs\n"
    "  --shard I/N           every Nth case, from the Ith, counting from 1\n"
    "  --list                print the names of the cases, and run nothing\n"
    "  --wide-index          force 64-bit indices\n"
    "  --no-features         open Vulkan and OpenCL devices without their optional features\n"
    "  --max-threads N       lower the device's limits: threads in a block (from 64),\n"
    "  --shared-bytes N      shared memory (from 16384),\n"
    "  --subgroup N          subgroup width (0, or a power of two from 4)\n"
    "  --cores N             the number of cores that work is split for\n";

enum mode { MODE_TEST, MODE_PERF, MODE_SUPPORT };
enum outcome { PASSED, FAILED, SKIPPED };
enum { MAX_DEVICES = 4 * MAX_DRIVER_DEVICES, AS_REPORTED = -1 };

struct suite {
    const char *program;
    enum mode mode;
    struct filter filter;
    bool csv, markdown, full, list;
    uint64_t seed;
    int shard, shards, selected;
    struct target limits;
    struct text repeat_flags;
    char names[MAX_DEVICES][TYPED_NAME_SIZE];
    sinter_device *devices[MAX_DEVICES];
    int name_count, device_count, counts[3];
};

static void report(struct suite *suite, const char *device, const char *name, enum outcome outcome,
                   const char *detail) {
    static const char *const words[] = {"OK", "FAIL", "SKIPPED"};
    suite->counts[outcome]++;
    if (suite->csv) {
        printf("%s,\"%s\",%s,\"", device, name, words[outcome]);
        for (const char *c = detail; *c; c++)
            putchar(*c == '"' ? '\'' : *c == '\n' ? ' ' : *c);
        puts("\"");
    } else {
        printf("%-8s %s: %s  %s\n", device, name, words[outcome], detail);
    }
    (void)fflush(stdout);
}

static sinter_status test(sinter_device *device, const struct scene *scene, const struct truth *truth,
                          struct text *detail) {
    int groups;
    double error = 0;
    TRY(check_fusion(scene, &groups));
    for (enum placement placement = PLACE_APART; placement <= PLACE_RECYCLED; placement++) {
        TRY(check_on_device(device, scene, truth, placement, true, &error));
        TRY(check_on_device(device, scene, truth, placement, false, &error));
    }
    text_printf(detail, "groups=%d error=%.1e", groups, error);
    return SINTER_OK;
}

static sinter_status perf(sinter_device *device, const struct scene *scene, const struct truth *truth,
                          struct text *detail) {
    double error = 0, seconds;
    TRY(check_on_device(device, scene, truth, PLACE_APART, fusion_by_default(), &error));
    TRY(time_on_device(device, scene, truth, fusion_by_default(), &seconds));
    text_printf(detail, "us=%.2f GB/s=%.1f GFLOP/s=%.1f", seconds * 1e6, (double)scene_bytes(scene) / seconds / 1e9,
                scene_flops(scene) / seconds / 1e9);
    return SINTER_OK;
}

static sinter_status support(sinter_device *device, const struct scene *scene, struct text *detail) {
    struct trial trial;
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    if (status == SINTER_OK)
        status = device_compute(device, &trial.graph, 0, fusion_by_default());
    if (status == SINTER_OK)
        status = device_wait(device);
    trial_close(&trial);
    text_printf(detail, "%s%s",
                status == SINTER_OK ? "supported" : "not supported: ", status == SINTER_OK ? "" : sinter_last_error());
    return status == SINTER_UNSUPPORTED ? SINTER_OK : status;
}

static void report_case(struct suite *suite, const char *device, const struct scene *scene, sinter_status status,
                        struct text *detail) {
    if (status != SINTER_OK)
        text_printf(detail, "%s\n    repeat: %s -b %s%s --seed %" PRIu64 " -o '%s'", sinter_last_error(),
                    suite->program, device, suite->repeat_flags.data, suite->seed, scene->name);
    report(suite, device, scene->name, status == SINTER_OK ? PASSED : FAILED, detail->failed ? "" : detail->data);
}

static void run_case(struct scene *scene) {
    struct suite *suite = scene->visitor;
    struct truth truth = {0};
    struct text detail = {0};
    for (int i = 0; i < suite->device_count; i++) {
        sinter_device *device = suite->devices[i];
        if (!truth.graph && !scene_fits(scene, device)) {
            report(suite, device->info.name, scene->name, SKIPPED, sinter_last_error());
            continue;
        }
        text_clear(&detail);
        sinter_status status = SINTER_OK;
        if (suite->mode != MODE_SUPPORT && !truth.graph &&
            (status = truth_find(&truth, scene, suite->seed)) != SINTER_OK)
            truth_free(&truth);
        else if (suite->mode == MODE_SUPPORT)
            status = support(device, scene, &detail);
        else
            status = (suite->mode == MODE_TEST ? test : perf)(device, scene, &truth, &detail);
        report_case(suite, device->info.name, scene, status, &detail);
    }
    text_free(&detail);
    truth_free(&truth);
}

static bool is_selected(struct scene *scene) {
    struct suite *suite = scene->visitor;
    if ((scene->full_only && !suite->full) || !filter_accepts(&suite->filter, scene->name) ||
        suite->selected++ % suite->shards != suite->shard - 1)
        return false;
    if (suite->list)
        puts(scene->name);
    return !suite->list;
}

struct search {
    struct filter filter;
    bool everyday, full;
};

static bool note_match(struct scene *scene) {
    struct search *search = scene->visitor;
    if (filter_accepts(&search->filter, scene->name))
        *(scene->full_only ? &search->full : &search->everyday) = true;
    return false;
}

// A name that selects nothing would otherwise pass unseen beside one that does.
static sinter_status check_name(void *context, const char *name) {
    const struct suite *suite = context;
    struct search search = {.filter.ops = name};
    every_case(&(struct scene){.wanted = note_match, .visitor = &search});
    if (search.everyday || (search.full && suite->full))
        return SINTER_OK;
    return FAIL(SINTER_INVALID, "no case matches '%s'%s", name,
                search.full ? " without --full" : ": --full --list names them all");
}

static void lower(int *limit, int to) {
    if (to != AS_REPORTED && to < *limit)
        *limit = to;
}

static void add_device(struct suite *suite, sinter_device *device) {
    if (device_open(device) != SINTER_OK) {
        report(suite, device->info.name, "open", FAILED, sinter_last_error());
        return;
    }
    lower(&device->target.max_threads, suite->limits.max_threads);
    lower(&device->target.shared_bytes, suite->limits.shared_bytes);
    lower(&device->target.subgroup, suite->limits.subgroup);
    if (suite->limits.sm_count != AS_REPORTED)
        device->target.sm_count = suite->limits.sm_count;
    device->target.wide_index |= suite->limits.wide_index;
    device_forget_plans(device);
    suite->devices[suite->device_count++] = device;
    if (!suite->csv)
        printf("%-8s %s\n", device->info.name, device->info.description);
}

// Why no device of the back end is offered, or NULL if one is.
static const char *absence(const char *back_end) {
    for (int i = 0; i < registry_count(); i++)
        if (strcmp(registry_device(i)->driver->name, back_end) == 0)
            return NULL;
    return registry_absence(back_end) ? registry_absence(back_end) : "SINTER_DEVICES leaves it out";
}

static void open_devices(struct suite *suite) {
    static const char *const back_ends[] = {"cuda", "vulkan", "opencl"};
    bool matched[MAX_DEVICES] = {false};
    for (int i = 0; i < registry_count(); i++) {
        sinter_device *device = registry_device(i);
        bool wanted = suite->name_count == 0;
        for (int n = 0; n < suite->name_count; n++)
            if (strcmp(suite->names[n], device->info.name) == 0 || strcmp(suite->names[n], device->driver->name) == 0)
                wanted = matched[n] = true;
        if (wanted)
            add_device(suite, device);
    }
    for (int n = 0; n < suite->name_count; n++)
        if (!matched[n])
            report(suite, suite->names[n], "open", FAILED,
                   registry_absence(suite->names[n]) ? registry_absence(suite->names[n]) : "there is no such device");
    for (int i = 0; suite->name_count == 0 && i < COUNT_OF(back_ends); i++)
        if (absence(back_ends[i]))
            report(suite, back_ends[i], "open", SKIPPED, absence(back_ends[i]));
}

// Reads a number from `least` up that ends at `end`, or gives -1.
static int number(const char *text, char end, int least) {
    char *rest;
    long value = strtol(text, &rest, 10);
    return rest != text && *rest == end && value >= least && value <= INT32_MAX ? (int)value : -1;
}

static bool set_limit(struct suite *suite, const char *flag, int *limit, int least) {
    *limit = number(optarg, '\0', least);
    text_printf(&suite->repeat_flags, " --%s %d", flag, *limit);
    return *limit >= 0;
}

static bool apply_option(struct suite *suite, int option, const char *flag) {
    int *subgroup = &suite->limits.subgroup;
    switch (option) {
    case 'b':
        for (const char *list = optarg;
             suite->name_count < MAX_DEVICES && next_device_name(&list, suite->names[suite->name_count]);)
            suite->name_count++;
        return suite->name_count && suite->name_count < MAX_DEVICES;
    case 'o':
        suite->filter.ops = optarg;
        return true;
    case 'p':
        return filter_set_params(&suite->filter, optarg) == SINTER_OK;
    case 'O':
        suite->csv = strcmp(optarg, "csv") == 0;
        suite->markdown = strcmp(optarg, "markdown") == 0;
        return suite->csv || suite->markdown || strcmp(optarg, "console") == 0;
    case 'F':
    case 'W':
        *(option == 'F' ? &suite->full : &suite->limits.wide_index) = true;
        text_printf(&suite->repeat_flags, " --%s", flag);
        return true;
    case 'N':
        use_optional_features(false);
        text_printf(&suite->repeat_flags, " --%s", flag);
        return true;
    case 'L':
        return suite->list = true;
    case 'R':
        suite->seed = (uint64_t)number(optarg, '\0', 0);
        return suite->seed <= INT32_MAX;
    case 'I':
        suite->shard = number(optarg, '/', 1);
        suite->shards = suite->shard > 0 ? number(strchr(optarg, '/') + 1, '\0', suite->shard) : -1;
        return suite->shards > 0;
    case 'T':
        return set_limit(suite, flag, &suite->limits.max_threads, 64);
    case 'S':
        return set_limit(suite, flag, &suite->limits.shared_bytes, 16384);
    case 'C':
        return set_limit(suite, flag, &suite->limits.sm_count, 1);
    case 'G':
        return set_limit(suite, flag, subgroup, 0) && *subgroup % 4 == 0 && (*subgroup & (*subgroup - 1)) == 0;
    default:
        return false;
    }
}

static bool parse(struct suite *suite, int count, char **arguments) {
    static const char *const modes[] = {"test", "perf", "support"};
    static const struct option options[] = {{"output", required_argument, NULL, 'O'},
                                            {"full", no_argument, NULL, 'F'},
                                            {"seed", required_argument, NULL, 'R'},
                                            {"shard", required_argument, NULL, 'I'},
                                            {"list", no_argument, NULL, 'L'},
                                            {"wide-index", no_argument, NULL, 'W'},
                                            {"no-features", no_argument, NULL, 'N'},
                                            {"max-threads", required_argument, NULL, 'T'},
                                            {"shared-bytes", required_argument, NULL, 'S'},
                                            {"subgroup", required_argument, NULL, 'G'},
                                            {"cores", required_argument, NULL, 'C'},
                                            {"device", required_argument, NULL, 'b'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    text_clear(&suite->repeat_flags);
    for (int option, index = 0; (option = getopt_long(count, arguments, "b:o:p:h", options, &index)) != -1;)
        if (!apply_option(suite, option, options[index].name))
            return false;
    while (optind < count && strcmp(arguments[optind], modes[suite->mode]) != 0)
        if (++suite->mode > MODE_SUPPORT)
            return false;
    return count - optind <= 1 && (!suite->markdown || suite->mode == MODE_SUPPORT) && !suite->repeat_flags.failed;
}

int main(int count, char **arguments) {
    static struct suite suite = {
        .seed = 1,
        .shard = 1,
        .shards = 1,
        .limits = {
            .max_threads = AS_REPORTED, .shared_bytes = AS_REPORTED, .subgroup = AS_REPORTED, .sm_count = AS_REPORTED}};
    static struct scene scene = {.wanted = is_selected, .visit = run_case, .visitor = &suite};
    suite.program = arguments[0];
    if (!parse(&suite, count, arguments)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    if (filter_each_name(&suite.filter, check_name, &suite) != SINTER_OK) {
        (void)fprintf(stderr, "%s\n", sinter_last_error());
        return 1;
    }
    if (suite.markdown) {
        print_ops_manual();
        return 0;
    }
    if (suite.list) {
        every_case(&scene);
        return suite.selected == 0;
    }
    if (suite.csv)
        puts("device,case,result,detail");
    open_devices(&suite);
    every_case(&scene);
    for (int i = 0; i < suite.device_count; i++)
        device_close(suite.devices[i]);
    if (suite.counts[PASSED] + suite.counts[FAILED] == 0)
        report(&suite, "all", "selection", FAILED, "no case was run");
    (void)fprintf(suite.csv ? stderr : stdout, "%d passed, %d failed, %d skipped\n", suite.counts[PASSED],
                  suite.counts[FAILED], suite.counts[SKIPPED]);
    return suite.counts[FAILED] != 0;
}
