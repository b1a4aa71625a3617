// `sinter explain`: what fusion makes of a case from bench/, and the kernels that a group becomes.
#include "diagnostics/explain.h"
#include "backend/plan.h"
#include "backend/registry.h"
#include "bench/cases.h"
#include "harness/timing.h"
#include "tools/commands.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "[OPTIONS] CASE,...\n"
    "Lists a graph's groups, and why each node is not fused with those that feed it.\n"
    "A CASE is an op or a whole name from `sinter bench --list`, such as LLAMA_LAYER.\n"
    "For a model's own graph, use `sinter run --explain PROGRAM ...`.\n\n"
    "  -p REGEX        only cases whose parameters match, such as width=4096\n"
    "  --full          also the cases of `sinter bench --full`\n"
    "  --unfused       with fusion off\n"
    "  --dot, --json   Graphviz, or a line of JSON for each case\n"
    "  -b DEVICE       also its launches and their configurations, on a device such as cuda0 or vulkan0\n"
    "  --config RULES  force configurations, as SINTER_CONFIG does: 'gemm: tile_n=64 splits=2'\n"
    "  --source GROUP  the group's generated kernels instead, for the device that -b names or the best one\n";

struct request {
    struct launch_sink sink;
    struct selection selection;
    enum notation notation;
    bool unfused, needs_device;
    long source_of; // a group, or NONE
    const char *device_name;
    sinter_device *device;
    struct text text;
    int launches;
    sinter_status status;
};

static sinter_status add_source(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    struct request *request = (struct request *)sink;
    struct text *text = &request->text;
    if (!launch->blocks)
        return SINTER_OK;
    struct text printed = {0};
    recipe_print(recipe, &printed);
    const char *source = text_string(&printed);
    text->failed |= printed.failed;
    if (request->notation == AS_JSON) {
        text_printf(text, "%s{\"blocks\": %" PRId64 ", \"threads\": %d, \"shared_bytes\": %d, \"source\": ",
                    request->launches ? ", " : "", launch->blocks, launch->threads, launch->shared_bytes);
        text_add_quoted(text, AS_JSON, source);
        text_add(text, "}");
    } else {
        text_printf(text, "// Launch %d: %" PRId64 " blocks of %d threads, with %d shared bytes\n%s\n",
                    request->launches, launch->blocks, launch->threads, launch->shared_bytes, source);
    }
    text_free(&printed);
    request->launches++;
    return SINTER_OK;
}

static sinter_status add_group_sources(struct request *request, const char *title, const struct plan *plan) {
    bool json = request->notation == AS_JSON;
    if (request->source_of >= plan->schedule.count)
        return FAIL(SINTER_INVALID, "the groups of %s are 0 to %d", title, plan->schedule.count - 1);
    text_add(&request->text, json ? "{\"title\": \"" : "// ");
    text_add_escaped(&request->text, request->notation, title);
    text_add(&request->text, json ? "\", \"group\": \"" : ", ");
    text_add_escaped(&request->text, request->notation, plan->labels[request->source_of]);
    text_add(&request->text, json ? "\", \"launches\": [" : "\n");
    request->launches = 0;
    TRY(request->device->driver->lower(&request->device->target, &plan->schedule.groups[request->source_of],
                                       &request->sink));
    text_add(&request->text, json ? "]}\n" : "");
    return SINTER_OK;
}

static sinter_status add_groups(struct request *request, const struct scene *scene, const struct plan *plan) {
    struct fused_scene fused;
    sinter_status status = fuse_scene(&fused, scene, PLACE_APART, !request->unfused);
    if (status == SINTER_OK)
        status = explain(
            &(struct explanation){scene->name, &fused.schedule, !request->unfused, plan->launches, plan->launch_count},
            request->notation, &request->text);
    schedule_free(&fused.schedule);
    return status;
}

// A kernel depends on where its operands lie and how they are packed, so the case is planned for real.
static sinter_status add_planned(struct request *request, const struct scene *scene) {
    sinter_device *device = request->device;
    struct trial trial;
    struct plan *plan = NULL;
    sinter_status status = trial_open(&trial, device, scene, PLACE_APART, 1);
    os_lock(&device->lock);
    if (status == SINTER_OK)
        status = plan_build(device, &trial.graph, !request->unfused, &plan);
    if (status == SINTER_OK) {
        status = request->source_of == NONE ? add_groups(request, scene, plan)
                                            : add_group_sources(request, scene->name, plan);
        plan_free(device, plan);
    }
    os_unlock(&device->lock);
    trial_close(&trial);
    return status;
}

static void explain_case(void *context, struct scene *scene, enum method method) {
    struct request *request = context;
    (void)method;
    text_clear(&request->text);
    if (request->status == SINTER_OK)
        request->status = request->device ? add_planned(request, scene) : add_groups(request, scene, &(struct plan){0});
    if (request->status == SINTER_OK && request->text.failed)
        request->status = SINTER_NO_MEMORY;
    if (request->status == SINTER_OK)
        printf("%s", text_string(&request->text));
}

static sinter_status explain_cases(struct request *request) {
    TRY(selection_settle(&request->selection));
    if (request->needs_device) {
        TRY(device_open_named(request->device_name, &request->device));
        if (!request->device->driver->lower)
            return FAIL(SINTER_UNSUPPORTED, "%s runs no generated source: name a CUDA, Vulkan or OpenCL device with -b",
                        request->device->info.name);
    }
    each_case(&request->selection, explain_case, request);
    return request->status;
}

// Returns an exit status, or 0 to go on.
static int read_options(struct request *request, int count, char **arguments) {
    static const struct option options[] = {{"full", no_argument, NULL, 'F'},
                                            {"unfused", no_argument, NULL, 'u'},
                                            {"json", no_argument, NULL, AS_JSON},
                                            {"dot", no_argument, NULL, AS_DOT},
                                            {"source", required_argument, NULL, 's'},
                                            {"config", required_argument, NULL, 'c'},
                                            {"device", required_argument, NULL, 'b'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(count, arguments, "b:p:h", options, NULL)) != -1;) {
        char *end = NULL;
        if (option == '?' || option == 'h')
            return option == 'h' ? EXIT_HELP : EXIT_USAGE;
        if (option == 's')
            request->source_of = strtol(optarg, &end, 10);
        if (end && (end == optarg || *end || request->source_of < 0))
            return mistake("--source takes a group's number, not '%s'", optarg);
        if (option == 'p' && filter_set_params(&request->selection.filter, optarg) != SINTER_OK)
            return complain();
        if (option == 'c')
            os_set_variable("SINTER_CONFIG", optarg);
        if (option == AS_JSON || option == AS_DOT)
            request->notation = option;
        request->device_name = option == 'b' ? optarg : request->device_name;
        request->selection.full |= option == 'F';
        request->unfused |= option == 'u';
        request->needs_device |= option == 'b' || option == 'c' || option == 's';
    }
    if (optind + 1 != count)
        return mistake("name a case, or several with commas between them");
    if (strstr(arguments[optind], ".gguf"))
        return mistake("a model's graph is built by its host: use `sinter run --explain`");
    if (request->source_of != NONE && request->notation == AS_DOT)
        return mistake("--source has no Graphviz form");
    request->selection.filter.ops = arguments[optind];
    return 0;
}

static int run(int count, char **arguments) {
    struct request request = {.sink.add = add_source, .source_of = NONE};
    int status = read_options(&request, count, arguments);
    if (status == 0 && explain_cases(&request) != SINTER_OK)
        status = complain();
    if (request.device)
        device_close(request.device);
    selection_free(&request.selection);
    text_free(&request.text);
    return status;
}

const struct command explain_command = {"explain", "show a graph's groups, why they end, and their kernels", usage,
                                        run};
