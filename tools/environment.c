#include "tools/environment.h"

#include "base/locate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLUGIN "libggml-sinter.so"

sinter_status set_variable(const char *name, const char *value) {
    if (value && setenv(name, value, true) != 0)
        return FAIL(SINTER_NO_MEMORY, "cannot set %s: %s", name, strerror(errno));
    return SINTER_OK;
}

sinter_status find_plugin(void) {
    const char *given = getenv(PLUGIN_VARIABLE);
    if (given && strstr(basename(given), "sinter"))
        return access(given, R_OK) == 0
                   ? SINTER_OK
                   : FAIL(SINTER_UNAVAILABLE, PLUGIN_VARIABLE " names %s: %s", given, strerror(errno));
    if (given && given[0])
        (void)fprintf(stderr, "sinter: warning: a host loads one plugin, so %s is left out\n", given);
    static const char *const folders[] = {".", "../lib", "../lib64"};
    char home[PATH_SIZE], candidate[2 * PATH_SIZE], path[PATH_SIZE];
    if (!realpath("/proc/self/exe", home))
        return FAIL(SINTER_UNAVAILABLE, "cannot find this program's folder: %s", strerror(errno));
    *strrchr(home, '/') = '\0';
    for (int i = 0; i < COUNT_OF(folders); i++) {
        (void)snprintf(candidate, sizeof candidate, "%s/%s/" PLUGIN, home, folders[i]);
        if (realpath(candidate, path) && setenv(PLUGIN_VARIABLE, path, true) == 0)
            return SINTER_OK;
    }
    return FAIL(SINTER_UNAVAILABLE, PLUGIN " is not in %s or its ../lib: set " PLUGIN_VARIABLE " to it", home);
}

// The folders are a prefix's, a checkout's and a wheel's.
sinter_status prepare_python(void) {
    const char *before = getenv(PYTHON_VARIABLE);
    char home[PATH_SIZE], path[PATH_SIZE];
    if (!os_folder_of((void (*)(void))prepare_python, home) ||
        !os_locate(home, "../{share/sinter/ggml_sinter,python/ggml_sinter,.}/startup", "sitecustomize.py", false, path))
        return SINTER_OK;
    *strrchr(path, '/') = '\0';
    struct text list = {0};
    text_printf(&list, before && before[0] ? "%s:%s" : "%s", path, before);
    sinter_status status = list.failed ? SINTER_NO_MEMORY : set_variable(PYTHON_VARIABLE, list.data);
    text_free(&list);
    return status;
}

bool is_python(const char *program) {
    return strncmp(basename(program), "python", strlen("python")) == 0;
}
