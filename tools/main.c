// The `sinter` command.
#include "base/base.h"
#include "tools/commands.h"

#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name, *arguments, *purpose;
    int (*run)(int count, char **arguments);
} commands[] = {
    {"doctor", "[--json]", "try every device, and say what is missing from those that fail", run_doctor},
};

static void print_usage(FILE *stream) {
    (void)fputs("usage: sinter COMMAND\n", stream);
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++)
        (void)fprintf(stream, "  %s %-12s %s\n", command->name, command->arguments, command->purpose);
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "--help") == 0) {
        print_usage(stdout);
        return 0;
    }
    int status = EXIT_USAGE;
    for (int i = 0; count > 1 && i < COUNT_OF(commands); i++)
        if (strcmp(arguments[1], commands[i].name) == 0)
            status = commands[i].run(count - 2, arguments + 2);
    if (status == EXIT_USAGE)
        print_usage(stderr);
    return status;
}
