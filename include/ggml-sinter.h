/* Sinter as a back end of a program that links ggml statically, and so loads no plugin.
 *
 *   cc program.c ... $(pkg-config --cflags --libs ggml-sinter)
 *
 * Sinter finds ggml's functions by name, so those flags include -rdynamic. */
#ifndef GGML_SINTER_H
#define GGML_SINTER_H

#include <ggml-backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The back end, for ggml_backend_register(). */
ggml_backend_reg_t ggml_backend_sinter_reg(void);

/* Adds Sinter's devices to ggml's list, unless they are there, and returns how many it has. If there are none, ggml's
 * log says why. Call it before loading a model. */
static inline size_t ggml_backend_sinter_register(void) {
    if (!ggml_backend_reg_by_name("SINTER"))
        ggml_backend_register(ggml_backend_sinter_reg());
    return ggml_backend_reg_dev_count(ggml_backend_reg_by_name("SINTER"));
}

#ifdef __cplusplus
}
#endif
#endif
