#include "cpu/variant.h"

#include "base/os.h"

#include <stdlib.h>

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_avx2(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           ecx & bit_F16C;
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

static bool has_amx(void) {
    enum { AVX512_BF16 = 1 << 5, AMX_BF16_AND_TILES = 1 << 22 | 1 << 24 };
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return has_avx512() && __builtin_cpu_supports("avx512vbmi") && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) &&
           eax & AVX512_BF16 && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & AMX_BF16_AND_TILES) == AMX_BF16_AND_TILES && os_enable_amx();
}
#endif

static bool always(void) {
    return true;
}

// The variants, best first.
static const struct {
    const struct variant *variant;
    bool (*runs_here)(void);
} choices[] = {
#if defined(__x86_64__)
    {&amx_variant, has_amx},
    {&avx512_variant, has_avx512},
    {&avx2_variant, has_avx2},
#elif defined(__aarch64__)
    {&i8mm_variant, os_has_arm_matrix_product},
    {&neon_variant, os_has_arm_dot_product},
#endif
    {&portable_variant, always},
};

sinter_status choose_variant(const struct variant **variant) {
    const char *variable = "SINTER_CPU_VARIANT";
    for (int i = 0; i < COUNT_OF(choices); i++) {
        *variant = choices[i].variant;
        if ((read_setting(variable) == SETTING_UNSET || setting_is(variable, (*variant)->name)) &&
            choices[i].runs_here())
            return SINTER_OK;
    }
    return FAIL(SINTER_UNAVAILABLE,
                "SINTER_CPU_VARIANT is '%s', which is not one of amx, avx512, avx2, i8mm, neon and portable "
                "that this processor runs",
                os_variable(variable));
}
