// The `sinter` command.
#include "base/base.h"
#include "tools/commands.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command *const commands[] = {&run_command, &bench_command, &explain_command, &doctor_command};

int complain(void) {
    (void)fprintf(stderr, "sinter: %s\n", sinter_last_error());
    return 1;
}

static void print_overview(FILE *stream) {
    (void)fputs("usage: sinter COMMAND [OPTIONS]\n\n", stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        (void)fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->purpose);
    (void)fputs("\n`sinter COMMAND --help` lists a command's options, and `sinter --version` gives the version.\n",
                stream);
}

static int run(const struct command *command, int count, char **arguments) {
    char name[32];
    (void)snprintf(name, sizeof name, "sinter %s", command->name);
    arguments[0] = name;
    int status = command->run(count, arguments);
    if (status == EXIT_HELP || status == EXIT_USAGE)
        (void)fprintf(status == EXIT_HELP ? stdout : stderr, "usage: %s %s", name, command->usage);
    return status == EXIT_HELP ? 0 : status;
}

static int dispatch(int count, char **arguments) {
    if (count == 2 && (strcmp(arguments[1], "--help") == 0 || strcmp(arguments[1], "-h") == 0)) {
        print_overview(stdout);
        return 0;
    }
    if (count == 2 && strcmp(arguments[1], "--version") == 0) {
        printf("sinter %s\n", sinter_version());
        return 0;
    }
    for (int i = 0; count > 1 && i < COUNT_OF(commands); i++)
        if (strcmp(arguments[1], commands[i]->name) == 0)
            return run(commands[i], count - 1, arguments + 1);
    if (count > 1)
        (void)fprintf(stderr, "sinter: there is no command '%s'\n", arguments[1]);
    print_overview(stderr);
    return EXIT_USAGE;
}

int main(int count, char **arguments) {
    int status = dispatch(count, arguments);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    set_message("cannot write the output: %s", strerror(errno));
    return complain();
}
