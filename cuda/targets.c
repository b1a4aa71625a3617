#include "cuda/targets.h"

#include "base/os.h"
#include "cuda/lower.h"

#include <stdlib.h>
#include <string.h>

EMBED_TEXT(cuda_prelude_text, "cuda/prelude.kernel");

// Measured on an H100.
static const struct thresholds hopper = {.short_row = 1024,
                                         .long_row = 8192,
                                         .shallow_gemm = 1024,
                                         .short_gemm = 2048,
                                         .pipeline_bytes = 160 << 10,
                                         .min_split_keys = 128,
                                         .short_cache = 512};

enum {
    TURING = FEATURE_DOT4 | FEATURE_MMA_F16,
    AMPERE = TURING | FEATURE_MMA_BF16,
    GEFORCE = AMPERE | FEATURE_MMA_INT8,
    SINCE_HOPPER = FEATURE_MMA_FP8 | FEATURE_PDL,
};

// A card takes the last row that is no newer than itself. Shared memory is in KiB.
static const struct row {
    int compute_capability, block_shared, sm_shared, reserved_shared, sm_threads;
    unsigned features;
    const struct thresholds *thresholds;
} rows[] = {
    {50, 48, 64, 0, 2048, 0, &hopper},
    {61, 48, 96, 0, 2048, FEATURE_DOT4, &hopper},
    {62, 48, 64, 0, 2048, FEATURE_DOT4, &hopper},
    {70, 96, 96, 0, 2048, FEATURE_DOT4, &hopper},
    {75, 64, 64, 0, 1024, TURING | FEATURE_MMA_INT8, &hopper},
    {80, 163, 164, 1, 2048, AMPERE, &hopper},
    {86, 99, 100, 1, 1536, GEFORCE, &hopper},
    {87, 163, 164, 1, 1536, AMPERE, &hopper},
    {89, 99, 100, 1, 1536, GEFORCE | FEATURE_MMA_FP8, &hopper},
    {90, 227, 228, 1, 2048, AMPERE | SINCE_HOPPER | FEATURE_WGMMA, &hopper},
    {100, 227, 228, 1, 2048, AMPERE | SINCE_HOPPER, &hopper},
    {110, 227, 228, 1, 1536, AMPERE | SINCE_HOPPER, &hopper},
    {120, 99, 100, 1, 1536, GEFORCE | SINCE_HOPPER, &hopper},
};

struct target cuda_target(int compute_capability, int sm_count) {
    const struct row *row = rows + COUNT_OF(rows) - 1;
    while (row > rows && row->compute_capability > compute_capability)
        row--;
    unsigned unwanted = switch_is_on("SINTER_CUDA_WGMMA", true) ? 0 : FEATURE_WGMMA;
    unwanted |= switch_is_on("SINTER_CUDA_PDL", true) ? 0 : FEATURE_PDL;
    return (struct target){.prelude = cuda_prelude_text,
                           .max_threads = 1024,
                           .shared_bytes = row->block_shared << 10,
                           .subgroup = 32,
                           .sm_count = sm_count,
                           .sm = {row->sm_threads, row->sm_shared << 10, row->reserved_shared << 10},
                           .features = (row->features & ~unwanted) | FEATURE_REGISTER_CAP | FEATURE_Q8_INPUT,
                           .thresholds = row->thresholds,
                           .narrowed_form = cuda_narrowed_form,
                           .norm_records = cuda_norm_records,
                           .narrows_to_bf16 = cuda_narrows_to_bf16,
                           .takes_arranged = cuda_takes_arranged,
                           .norm_columns = row->features & ~unwanted & FEATURE_WGMMA ? INT64_MAX : 0,
                           .compute_capability = compute_capability};
}

// Turing's smaller chips run mma.sync slowly, without tensor cores, and only their names tell them apart.
static bool lacks_tensor_cores(int compute_capability, const char *name) {
    static const char *const models[] = {"GTX 16", "MX4", "MX550", "T400", "T5", "T600", "T1000", "T1200", "T2000"};
    bool lacks = false;
    for (int i = 0; compute_capability == 75 && i < COUNT_OF(models); i++)
        lacks |= strstr(name, models[i]) != NULL;
    return lacks;
}

sinter_status cuda_target_of_card(int compute_capability, int sm_count, const char *name, struct target *target) {
    const char *held = os_variable("SINTER_CUDA_TARGET");
    struct target own = cuda_target(compute_capability, sm_count);
    if (lacks_tensor_cores(compute_capability, name))
        own.features &= ~(FEATURE_MMA_F16 | FEATURE_MMA_INT8);
    // The same chips in other cards multiply 16-bit floats twice as fast.
    if (!strstr(name, "GeForce"))
        own.features &= ~FEATURE_MMA_INT8;
    *target = own;
    if (!held || !held[0])
        return SINTER_OK;
    char *end;
    long wanted = strtol(held + strspn(held, "smSM_ "), &end, 10);
    if (end[strspn(end, " \r")] || wanted < rows[0].compute_capability || wanted > INT32_MAX)
        return FAIL(SINTER_INVALID, "SINTER_CUDA_TARGET must name a generation such as sm_86, not '%s'", held);
    *target = cuda_target((int)wanted, sm_count);
    target->compute_capability = compute_capability;
    target->features &= own.features | (own.features & FEATURE_MMA_F16 ? FEATURE_MMA_INT8 : 0);
    target->sm.shared_bytes = (int)min64(target->sm.shared_bytes, own.sm.shared_bytes);
    target->sm.threads = (int)min64(target->sm.threads, own.sm.threads);
    return SINTER_OK;
}
