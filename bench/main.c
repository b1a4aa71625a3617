#include "bench/bench.h"

#include <getopt.h>
#include <stdio.h>

static const char usage[] = "usage: sinter-bench [-b DEVICE] [-o OP,...] [-p REGEX] [--full]\n"
                            "  -b DEVICE   such as cuda0; the best one by default\n"
                            "  -o OP,...   such as LLAMA_LAYER, MAT_VEC, GEMM, BANDWIDTH or HOST; or whole case names\n"
                            "  -p REGEX    cases whose parameters match, such as q4_K\n"
                            "  --full      add prompts and long contexts, as -o does\n";

int main(int count, char **arguments) {
    static const struct option options[] = {{"full", no_argument, NULL, 'F'}, {"help", no_argument, NULL, 'h'}, {0}};
    struct filter filter = {0};
    const char *name = NULL;
    bool full = false, understood = true;
    for (int option; (option = getopt_long(count, arguments, "b:o:p:h", options, NULL)) != -1;) {
        if (option == 'b')
            name = optarg;
        else if (option == 'o')
            filter.ops = optarg;
        else if (option == 'F')
            full = true;
        else
            understood &= option == 'p' && filter_set_params(&filter, optarg) == SINTER_OK;
    }
    if (!understood || optind < count) {
        (void)fputs(usage, stderr);
        return 2;
    }
    sinter_device *device = sinter_device_open(name);
    if (!device) {
        (void)fprintf(stderr, "sinter-bench: %s\n", sinter_last_error());
        return 1;
    }
    int failed = bench_run(device, &filter, full);
    sinter_device_close(device);
    filter_free(&filter);
    return failed != 0;
}
