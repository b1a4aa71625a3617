// Preloaded into ggml's test-backend-ops by ggml_suite.py, to list its cases. Its own support mode leaves out the whole
// graphs and asks about each case's last op alone. Without memory, a test run asks about every op and computes none.
#include <stddef.h>

void *ggml_backend_alloc_ctx_tensors(void *context, void *backend) {
    (void)context, (void)backend;
    return NULL;
}
