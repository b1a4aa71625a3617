// `sinter cache`: shows or clears the compiled kernels on disk.
#include "backend/disk_cache.h"
#include "tools/commands.h"
#include "tools/report.h"

#include <getopt.h>
#include <string.h>

static const char usage[] = "[--json] [clear]\n"
                            "Shows where compiled kernels are kept, and how much room they take.\n\n"
                            "  clear   delete them first. Other files in the directory stay\n"
                            "  --json  print JSON\n";

static sinter_status show(bool clears, struct report *report) {
    char path[PATH_SIZE];
    if (!disk_cache_directory(path))
        return FAIL(SINTER_UNAVAILABLE, "there is no cache: set HOME or SINTER_CACHE_DIR");
    struct directory_usage left = disk_cache_trim(clears ? 0 : INT64_MAX);
    if (left.error)
        return FAIL(SINTER_UNAVAILABLE, "cannot %s %s: %s", clears ? "clear" : "read", path, strerror(left.error));
    report_begin(report);
    report_text(report, "directory", path);
    report_number(report, "kernels", left.files);
    report_number(report, "bytes", left.bytes);
    report_number(report, "limit", MAX_CACHE_BYTES);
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

const struct command cache_command = {"cache", "show or clear the compiled kernels on disk", usage, run};
