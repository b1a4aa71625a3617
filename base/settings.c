// Environment variables that are switches, or take one of a few words.
#include "base/base.h"

#include "base/ascii.h"
#include "base/os.h"

#define OFF_WORDS "0 off false no"
#define ON_WORDS "1 on true yes"
// Sinter logs nothing at these levels, as its failures are statuses.
#define QUIET_LEVELS "none error warn warning"
#define LOUD_LEVELS "info debug trace"

bool setting_is(const char *variable, const char *words) {
    const char *value = os_variable(variable);
    size_t length = value ? ascii_trim(&value, strlen(value)) : 0;
    for (const char *word = words; length && *word; word += strspn(word, " ")) {
        size_t word_length = strcspn(word, " ");
        if (word_length == length && ascii_starts_in_any_case(value, word, length))
            return true;
        word += word_length;
    }
    return false;
}

enum setting read_setting(const char *variable) {
    const char *value = os_variable(variable);
    if (!value || !ascii_trim(&value, strlen(value)))
        return SETTING_UNSET;
    return setting_is(variable, OFF_WORDS) ? SETTING_OFF : setting_is(variable, ON_WORDS) ? SETTING_ON : SETTING_OTHER;
}

bool switch_is_on(const char *variable, bool usual) {
    enum setting setting = read_setting(variable);
    return setting == SETTING_UNSET ? usual : setting != SETTING_OFF;
}

bool log_enabled(void) {
    return switch_is_on("SINTER_LOG", false) && !setting_is("SINTER_LOG", QUIET_LEVELS);
}

void report_unknown_settings(void) {
    static const char *const switches[][2] = {{"SINTER_LOG", QUIET_LEVELS " " LOUD_LEVELS},
                                              {"SINTER_CHECK", "once"},
                                              {"SINTER_VULKAN_MATRICES", "staged"},
                                              {"SINTER_FUSION", ""},
                                              {"SINTER_EXPERTS", ""},
                                              {"SINTER_CUDA_WGMMA", ""},
                                              {"SINTER_CUDA_PEERS", ""},
                                              {"SINTER_CUDA_PDL", ""},
                                              {"SINTER_CUBLAS", ""},
                                              {"SINTER_COMPILE_AHEAD", ""}};
    for (int i = 0; i < COUNT_OF(switches); i++) {
        const char *variable = switches[i][0], *words = switches[i][1];
        if (read_setting(variable) == SETTING_OTHER && !setting_is(variable, words))
            log_always("%s is '%s', which is taken as on. Its values are: " OFF_WORDS " " ON_WORDS "%s%s", variable,
                       os_variable(variable), *words ? " " : "", words);
    }
}
