#include "api/nodes.h"

#include <inttypes.h>
#include <string.h>

sinter_tensor *add_node(sinter_graph *graph, enum op op, sinter_tensor *const sources[MAX_SOURCES],
                        union op_params params, struct layout *result) {
    if (!graph)
        return NULL;
    struct node_request request = node_request(op);
    for (int s = 0; s < MAX_SOURCES; s++)
        request.sources[s] = node_of(graph, sources[s]);
    request.params = params;
    request.layout = result;
    if (result)
        layout_make_contiguous(result); // graph_add reports a bad type or shape
    return handle_for(graph, graph_add(&graph->graph, &request));
}

union op_params cleared_past(union op_params params, size_t size) {
    memset((char *)&params + size, 0, sizeof params - size);
    return params;
}

int32_t narrow(sinter_graph *graph, const char *call, const char *name, int64_t value) {
    if (value >= 0 && value <= INT32_MAX)
        return (int32_t)value;
    if (graph)
        graph_fail(&graph->graph,
                   FAIL(value < 0 ? SINTER_INVALID : SINTER_UNSUPPORTED, "%s: %s is %" PRId64 ", but must %s", call,
                        name, value, value < 0 ? "not be negative" : "be below 2^31"));
    return 0;
}

int32_t known_value(sinter_graph *graph, const char *type, int32_t value, bool known) {
    if (graph && !known)
        graph_fail(&graph->graph, FAIL(SINTER_INVALID, "%" PRId32 " is not a %s", value, type));
    return value;
}
