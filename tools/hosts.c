#include "tools/hosts.h"

#include "backend/registry.h"
#include "base/escape.h"
#include "plugin/census.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LLAMA_ADVICE "it needs a program that takes --device, built with shared libraries"

static const struct host_kind hosts[] = {
    // It runs once for each item of a list with commas.
    {"llama-bench", "llama-bench", "--list-devices", "--device", "-dev", NULL, ALL_BY_NAME, "/", LLAMA_ADVICE},
    {"llama", "llama-", "--list-devices", "--device", "-dev", "LLAMA_ARG_DEVICE", ALL_BY_NAME, ",", LLAMA_ADVICE},
    {"sd", "sd-", "--list-devices", "--backend", NULL, NULL, ONE_BY_NAME, "",
     "it needs a build with GGML_BACKEND_DL and shared libraries"},
    {"whisper", "whisper-", "--help", "--device", "-dev", "WHISPER_ARG_DEVICE", ONE_BY_NUMBER, "",
     "it needs a build with shared libraries"},
};

const struct host_kind *host_named(const char *name) {
    for (int i = 0; i < COUNT_OF(hosts); i++)
        if (strcmp(name, hosts[i].name) == 0)
            return &hosts[i];
    return NULL;
}

const struct host_kind *host_of_program(const char *path) {
    const char *program = basename(path);
    for (int i = 0; i < COUNT_OF(hosts); i++)
        if (strncmp(program, hosts[i].prefix, strlen(hosts[i].prefix)) == 0)
            return &hosts[i];
    return host_named(program);
}

// The value after the last use of any of these flags, "" if it has none, or NULL.
static const char *value_given(char *const *command, const char *const flags[3]) {
    const char *value = NULL;
    for (int i = 1; command[i]; i++)
        for (int f = 0; f < 3 && flags[f]; f++)
            if (strcmp(command[i], flags[f]) == 0)
                value = command[i + 1] ? command[i + 1] : "";
    return value;
}

static bool turns_gpus_off(const struct host_kind *host, char *const *command) {
    const char *layers = value_given(command, (const char *[]){"-ngl", "--gpu-layers", "--n-gpu-layers"});
    if (!layers && host == host_named("llama"))
        layers = getenv("LLAMA_ARG_N_GPU_LAYERS");
    return (layers && strcmp(layers, "0") == 0) || value_given(command, (const char *[]){"-ng", "--no-gpu", NULL});
}

// Gathers both of the program's output streams.
static sinter_status run_quickly(char *const *command, struct text *output) {
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) != 0 || posix_spawn_file_actions_init(&actions) != 0)
        return FAIL(SINTER_NO_MEMORY, "cannot run %s: %s", command[0], strerror(errno));
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    setenv(CENSUS_VARIABLE, "1", true);
    int error = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    unsetenv(CENSUS_VARIABLE);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char piece[4096];
    for (ssize_t size; (size = read(ends[0], piece, sizeof piece)) > 0;)
        text_printf(output, "%.*s", (int)size, piece);
    close(ends[0]);
    if (error)
        return FAIL(SINTER_UNAVAILABLE, "cannot run %s: %s", command[0], strerror(error));
    int ending = 0;
    waitpid(child, &ending, 0);
    // Some drivers crash as they are unloaded, by when the answer has been given.
    if (WIFSIGNALED(ending) && !strstr(text_string(output), CENSUS_HEADING))
        return FAIL(SINTER_UNAVAILABLE, "`%s %s` was ended by a signal (%s): see `sinter doctor`", command[0],
                    command[1], strsignal(WTERMSIG(ending)));
    return output->failed ? SINTER_NO_MEMORY : SINTER_OK;
}

// Repeats why the plugin left a device out and, after a failure, all that it or a loader said.
static void pass_on_reasons(const char *output, bool failed) {
    static const char *const marks[] = {" is left out: ", "sinter: ", "failed to load", "error while loading"};
    for (const char *line = output; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        bool wanted = false;
        for (int i = 0; i < (failed ? COUNT_OF(marks) : 1); i++)
            wanted |= memmem(line, length, marks[i], strlen(marks[i])) != NULL;
        if (wanted)
            (void)fprintf(stderr, "%.*s\n", (int)length, line);
        line += length;
    }
}

// The plugin passes over an entry of SINTER_DEVICES that names nothing. Opening it here says what is missing.
static void warn_of_missing(const char *census) {
    for (const char *rest = getenv("SINTER_DEVICES"); rest && *rest; rest += strspn(rest, ", ")) {
        int length = (int)strcspn(rest, ", ");
        char in_host[64], *name = in_host + strlen(OUR_PREFIX);
        (void)snprintf(in_host, sizeof in_host, OUR_PREFIX "%.*s", length, rest);
        rest += length;
        if (!length || strcasestr(census, in_host) || !registry_absence(name))
            continue;
        sinter_device *device;
        if (device_open_named(name, &device) == SINTER_OK)
            device_close(device);
        else
            (void)fprintf(stderr, "sinter: warning: %s\n", sinter_last_error());
    }
}

// Adds the names of the Sinter devices to use, and returns the first one's number among the host's GPUs, or -1.
// Unless `only` is negative, no GPU but that one counts.
static long find_our_gpus(const struct host_kind *host, const char *census, long only, struct text *names) {
    long first = -1;
    for (long number = 0; *census == ' '; number++) {
        int length = (int)strcspn(++census, " \n");
        if (strncmp(census, OUR_PREFIX, strlen(OUR_PREFIX)) == 0 && (only < 0 || number == only) &&
            (first < 0 || host->choice == ALL_BY_NAME)) {
            text_printf(names, "%s%.*s", first < 0 ? "" : host->separator, length, census);
            first = first < 0 ? number : first;
        }
        census += length;
    }
    return first;
}

static void warn_unused(const char *program, const char *given) {
    (void)fprintf(stderr, "sinter: warning: %s was told to use device '%s', which is not one of Sinter's\n", program,
                  given);
}

static sinter_status choose_from(const struct host_kind *host, const char *program, const char *given,
                                 const char *output, struct chosen_devices *chosen) {
    const char *census = strstr(output, CENSUS_HEADING);
    if (!census) {
        pass_on_reasons(output, true);
        return FAIL(SINTER_UNAVAILABLE, "`%s %s` did not load the plugin: %s", program, host->quick_run, host->advice);
    }
    census += strlen(CENSUS_HEADING);
    long first = find_our_gpus(host, census, given ? labs(strtol(given, NULL, 10)) : -1, &chosen->names);
    const char *names = text_string(&chosen->names);
    pass_on_reasons(output, first < 0);
    warn_of_missing(census);
    if (first < 0 && given) {
        warn_unused(program, given);
        return SINTER_OK;
    }
    if (first < 0)
        return FAIL(SINTER_UNAVAILABLE, "%s loaded the plugin but got no device from it: see `sinter doctor`", program);
    if (host->choice == ONE_BY_NUMBER && first > 0 && !strstr(output, host->flag))
        return FAIL(SINTER_UNAVAILABLE, "%s has no %s flag, and would use its own GPU back end before %s", program,
                    host->flag, names);
    if (first > 0 && strcmp(names, OUR_CPU) == 0 && !given && !registry_is_restricted())
        (void)fprintf(stderr, "sinter: warning: %s has a GPU, but Sinter can use only the CPU: see `sinter doctor`\n",
                      program);
    (void)fprintf(stderr, "sinter: running %s on %s\n", program, names);
    if (host->choice != ONE_BY_NUMBER)
        text_add(&chosen->value, names);
    else if (first > 0 && !given)
        text_printf(&chosen->value, "%ld", first);
    return chosen->names.failed || chosen->value.failed ? SINTER_NO_MEMORY : SINTER_OK;
}

sinter_status host_choose_devices(const struct host_kind *host, char *const *command, struct chosen_devices *chosen) {
    const char *given = value_given(command, (const char *[]){host->flag, host->short_flag, NULL});
    if (!given && host->variable)
        given = getenv(host->variable);
    if (turns_gpus_off(host, command))
        (void)fputs("sinter: warning: the flags given keep the model off GPUs, and so off Sinter\n", stderr);
    // The host itself refuses a name that it does not know.
    if (given && host->choice != ONE_BY_NUMBER) {
        if (!strcasestr(given, OUR_PREFIX))
            warn_unused(command[0], given);
        text_add(&chosen->names, given);
        return SINTER_OK;
    }
    struct text output = {0};
    sinter_status status = run_quickly((char *[]){command[0], (char *)host->quick_run, NULL}, &output);
    if (status == SINTER_OK)
        status = choose_from(host, command[0], given, text_string(&output), chosen);
    text_free(&output);
    return status;
}
