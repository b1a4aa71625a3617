// `sinter cache`: shows or clears the compiled kernels and the tuned configurations on disk.
#include "backend/disk_cache.h"
#include "backend/tuning.h"
#include "base/escape.h"
#include "tools/commands.h"
#include "tools/report.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "[--json] [clear]\n"
    "Shows where compiled kernels are kept, how much room they take, and the winners of `sinter tune`.\n\n"
    "  clear   delete the kernels and the winners first. Other files in the directory stay\n"
    "  --json  print JSON\n";

static void show_rule(const struct config_choice *rule, struct report *report) {
    struct text problem = {0}, config = {0};
    problem_print(&rule->problem, &problem);
    config_print(rule, &config);
    report_text(report, text_string(&problem), text_string(&config));
    text_free(&problem);
    text_free(&config);
}

static void show_winners(const char *path, struct report *report) {
    struct text contents = {0};
    struct config_rules rules = {0};
    if (tuning_read(path, &contents, &rules) != SINTER_OK) {
        report_text(report, "passed_over", sinter_last_error());
    } else if (strncmp(text_string(&contents), "# ", 2) == 0) {
        contents.data[strcspn(contents.data, "\n")] = '\0';
        report_text(report, "device", contents.data + 2);
    }
    report_open(report, "configurations");
    for (int i = 0; i < rules.count; i++)
        show_rule(&rules.list[i], report);
    report_close(report);
    free(rules.list);
    text_free(&contents);
}

struct listing {
    const char *folder;
    struct report *report;
    int count;
};

static void show_file(void *context, const char *name) {
    struct listing *listing = context;
    char path[2 * PATH_SIZE];
    if (strcmp(strstr(name, TUNING_SUFFIX), TUNING_SUFFIX) != 0)
        return;
    if (!listing->count++)
        report_open(listing->report, "tuned");
    (void)snprintf(path, sizeof path, "%s/%s", listing->folder, name);
    report_open(listing->report, name);
    show_winners(path, listing->report);
    report_close(listing->report);
}

static void show_tuning(const char *folder, struct report *report) {
    struct listing listing = {folder, report, 0};
    os_each_file(folder, TUNING_SUFFIX, show_file, &listing);
    if (listing.count)
        report_close(report);
}

static sinter_status show(bool clears, struct report *report) {
    char path[PATH_SIZE];
    if (!disk_cache_directory(path))
        return FAIL(SINTER_UNAVAILABLE, "there is no cache: set " HOME_VARIABLE " or SINTER_CACHE_DIR");
    struct directory_usage left = disk_cache_trim(clears ? 0 : INT64_MAX);
    if (clears && !left.error)
        left.error = os_trim_directory(path, TUNING_SUFFIX, 0).error;
    if (left.error)
        return FAIL(SINTER_UNAVAILABLE, "cannot %s %s: %s", clears ? "clear" : "read", path, strerror(left.error));
    report_begin(report);
    report_text(report, "directory", path);
    report_number(report, "kernels", left.files);
    report_number(report, "bytes", left.bytes);
    report_number(report, "limit", MAX_CACHE_BYTES);
    show_tuning(path, report);
    report_end(report);
    return SINTER_OK;
}

static int run(int count, char **arguments) {
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    struct report report = {0};
    for (int option; (option = getopt_long(count, arguments, "h", options, NULL)) != -1;) {
        if (option != 'j')
            return option == 'h' ? EXIT_HELP : EXIT_USAGE;
        report.json = true;
    }
    bool clears = optind < count && strcmp(arguments[optind], "clear") == 0;
    if (optind + clears < count)
        return mistake("unexpected argument '%s'", arguments[optind + clears]);
    return show(clears, &report) == SINTER_OK ? 0 : complain();
}

const struct command cache_command = {"cache", "show or clear the compiled kernels and tuned configurations", usage,
                                      run};
