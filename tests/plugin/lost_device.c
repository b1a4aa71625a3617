// What a host sees of a kernel that faults after its graph was accepted. It runs on the stand-in CUDA driver.
// usage: lost-device PLUGIN event|queue, which is what the host waits for
//
// The fault is on the first of four cards. Its result is copied to the second, and from there to the third.
// The fourth is an integrated GPU.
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

enum { CARDS = 4 };

// Each card but the first, with a tensor on it.
static struct card {
    ggml_backend_t backend;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor *tensor;
} cards[CARDS];

static bool open_other_cards(struct ggml_context *context) {
    for (int i = 1; i < CARDS; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "SINTER_CUDA%d", i);
        cards[i].backend = ggml_backend_init_by_name(name, NULL);
        if (!cards[i].backend || ggml_backend_dev_type(ggml_backend_get_device(cards[i].backend)) !=
                                     (i == 3 ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU))
            return false;
        cards[i].tensor = ggml_new_tensor_1d(context, GGML_TYPE_F32, 2);
        cards[i].buffer = ggml_backend_alloc_ctx_tensors(context, cards[i].backend);
        ggml_backend_tensor_set(cards[i].tensor, (float[]){5, 6}, 0, 2 * sizeof(float));
    }
    return true;
}

// The third card is read first, before anything has waited for the others. The fourth was sent nothing.
static bool only_the_cards_that_were_fed_fail(bool by_event) {
    float found[CARDS][2] = {0};
    ggml_backend_event_t event = ggml_backend_event_new(ggml_backend_get_device(cards[2].backend));
    ggml_backend_tensor_get_async(cards[2].backend, cards[2].tensor, found[2], 0, sizeof found[2]);
    ggml_backend_event_record(event, cards[2].backend);
    if (by_event)
        ggml_backend_event_synchronize(event);
    else
        ggml_backend_synchronize(cards[2].backend);
    ggml_backend_event_free(event);
    for (int i = 1; i < CARDS; i += 2)
        ggml_backend_tensor_get(cards[i].tensor, found[i], 0, sizeof found[i]);
    for (int i = 1; i < CARDS; i++) {
        ggml_backend_buffer_free(cards[i].buffer);
        ggml_backend_free(cards[i].backend);
    }
    printf("the other cards read %g, %g and %g; ", found[1][1], found[2][1], found[3][1]);
    return isnan(found[1][1]) && isnan(found[2][1]) && found[3][1] == 6;
}

int main(int count, char **arguments) {
    setenv("STAND_IN_CARDS", "4", 1);
    setenv("STAND_IN_INTEGRATED", "3", 1);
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
    if (!open_other_cards(context))
        return 2;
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
    ggml_backend_tensor_copy_async(backend, cards[1].backend, y, cards[1].tensor);
    ggml_backend_tensor_copy_async(cards[1].backend, cards[2].backend, cards[1].tensor, cards[2].tensor);
    bool by_event = strcmp(arguments[2], "event") == 0, spread = only_the_cards_that_were_fed_fail(by_event);
    if (by_event)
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
    return !(accepted && spread && logged && finished[1] == 2 && isnan(early[1]) && isnan(late[1]) && refusals == 2);
}
