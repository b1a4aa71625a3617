// What a host sees of a kernel that faults after its graph was accepted. It runs on the stand-in CUDA driver.
// usage: lost-device PLUGIN event|queue, which is what the host waits for
#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool fault_logged;

static void on_log(enum ggml_log_level level, const char *text, void *context) {
    (void)context;
    fault_logged |= level == GGML_LOG_LEVEL_ERROR && strstr(text, "illegal memory access") && strstr(text, "'result'");
}

int main(int count, char **arguments) {
    ggml_log_set(on_log, NULL);
    ggml_backend_t backend =
        count == 3 && ggml_backend_load(arguments[1]) ? ggml_backend_init_by_name("SINTER_CUDA0", NULL) : NULL;
    if (!backend)
        return 2;
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_tensor *x = ggml_new_tensor_1d(context, GGML_TYPE_F32, 2);
    struct ggml_tensor *y = ggml_set_name(ggml_mul(context, x, ggml_rms_norm(context, x, 1e-8F)), "result");
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, y);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    float early[2] = {0}, late[2] = {0}, finished[2] = {0};
    ggml_backend_tensor_set(x, (float[]){1, 2}, 0, sizeof early);
    // A read that an event has completed is the host's again, and a later fault must leave it alone.
    ggml_backend_event_t event = ggml_backend_event_new(ggml_backend_get_device(backend));
    ggml_backend_tensor_get_async(backend, x, finished, 0, sizeof finished);
    ggml_backend_event_record(event, backend);
    ggml_backend_event_synchronize(event);

    setenv("STAND_IN_KERNELS", "fault", 1);
    bool accepted = ggml_backend_graph_compute_async(backend, graph) == GGML_STATUS_SUCCESS;
    ggml_backend_tensor_get_async(backend, y, early, 0, sizeof early);
    ggml_backend_event_record(event, backend);
    if (strcmp(arguments[2], "event") == 0)
        ggml_backend_event_synchronize(event);
    else
        ggml_backend_synchronize(backend);
    bool logged = fault_logged;
    ggml_backend_tensor_get(x, late, 0, sizeof late);
    int refusals = 0;
    for (int i = 0; i < 2; i++)
        refusals += ggml_backend_graph_compute(backend, graph) == GGML_STATUS_FAILED;

    ggml_backend_event_free(event);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    ggml_backend_free(backend);
    printf("accepted %d, logged %d, read %g and %g, refused %d\n", accepted, logged, early[1], late[1], refusals);
    return !(accepted && logged && finished[1] == 2 && isnan(early[1]) && isnan(late[1]) && refusals == 2);
}
