#include "tools/survey.h"

#include "backend/tuning.h"
#include "backend/warm.h"
#include "tools/child.h"
#include "tools/commands.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLANS "plans"
#define CONFIG_KEY "\"config\": \""

// The warming's own report is not wanted, nor the signals that it blocks and the variable that it sets.
static int warm_quietly(int count, char **arguments) {
    sigset_t signals;
    sigprocmask(SIG_BLOCK, NULL, &signals);
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (output >= 0 && nowhere >= 0)
        dup2(nowhere, STDOUT_FILENO);
    optind = 0;
    int status = warm_command.run(count, arguments);
    (void)fflush(stdout);
    if (output >= 0) {
        dup2(output, STDOUT_FILENO);
        close(output);
    }
    if (nowhere >= 0)
        close(nowhere);
    unsetenv(WARM_VARIABLE);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return status;
}

static int warm_program(char **words, char *host) {
    int count = 0, first = 0;
    while (words[count])
        count++;
    char **arguments = allocate((size_t)count + 5, sizeof(char *));
    if (!arguments)
        return complain();
    arguments[first++] = "sinter tune";
    if (host) {
        arguments[first++] = "--host";
        arguments[first++] = host;
    }
    arguments[first++] = "--";
    memcpy((void *)(arguments + first), (const void *)words, (size_t)count * sizeof *words);
    int status = warm_quietly(first + count, arguments);
    free((void *)arguments);
    return status;
}

// A tensor's name cannot pass for the key, as its quotes are escaped. The last line may have been cut short.
static sinter_status read_plan(char *line, struct problems *problems) {
    for (char *config, *end; (config = strstr(line, CONFIG_KEY)); line = end + 1) {
        config += strlen(CONFIG_KEY);
        end = strchr(config, '"');
        if (!end)
            break;
        *end = '\0';
        struct problem problem;
        // One without any depth or keys is refused, and has nothing to tune.
        if (problem_parse(config, &problem) == SINTER_OK)
            TRY(problems_add(problems, problem));
    }
    return SINTER_OK;
}

static sinter_status read_plans(const char *path, struct problems *problems) {
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(SINTER_UNAVAILABLE, "cannot read %s: %s", path, strerror(errno));
    char *line = NULL;
    sinter_status status = SINTER_OK;
    for (size_t size = 0; status == SINTER_OK && getline(&line, &size, file) > 0;)
        status = read_plan(line, problems);
    free(line);
    (void)fclose(file);
    return status;
}

// Each of the program's processes writes a file of its own.
static sinter_status read_folder(const char *folder, struct problems *problems) {
    DIR *directory = opendir(folder);
    if (!directory)
        return FAIL(SINTER_UNAVAILABLE, "cannot read %s: %s", folder, strerror(errno));
    sinter_status status = SINTER_OK;
    for (const struct dirent *entry; status == SINTER_OK && (entry = readdir(directory));) {
        char path[PATH_SIZE + sizeof entry->d_name];
        (void)snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        status = strstr(entry->d_name, PLANS) ? read_plans(path, problems) : SINTER_OK;
    }
    closedir(directory);
    return status;
}

int survey_program(char **words, char *host, struct problems *problems) {
    char folder[PATH_SIZE], path[PATH_SIZE + 16];
    if (make_private_folder(folder, sizeof folder) != SINTER_OK)
        return complain();
    (void)snprintf(path, sizeof path, "%s/" PLANS ".json", folder);
    setenv("SINTER_EXPLAIN", path, true);
    int status = warm_program(words, host);
    if (status == 0 && read_folder(folder, problems) != SINTER_OK)
        status = complain();
    os_trim_directory(folder, PLANS, 0);
    rmdir(folder);
    return status;
}
