// What the calls that add a node share. Each macro expects the call's `graph`, and gives NULL if that is NULL, leaving
// the message that says why it could not be made.
#ifndef SINTER_NODES_H
#define SINTER_NODES_H

#include "api/handles.h"

// ADD(op, parameters, sources...). ADD_AS is for an op whose sources do not give the result's layout.
#define ADD(op, params, ...) ADD_AS(NULL, op, params, __VA_ARGS__)
#define ADD_AS(result, op, params, ...) add_node(graph, op, (sinter_tensor *[MAX_SOURCES]){__VA_ARGS__}, params, result)
#define SHAPED_LIKE(x, ...) (&(struct layout){.type = sinter_tensor_type(x), .ne = {__VA_ARGS__}})
// One member of the parameters. C leaves a union's other bytes undefined, and the plan cache hashes them.
#define WITH(member, ...) cleared_past((union op_params){.member = __VA_ARGS__}, sizeof NO_PARAMS.member)
#define NO_PARAMS ((union op_params){{0}})

// For the nodes that graph/build.h has a shorthand for.
#define BUILD(builder, ...) (graph ? handle_for(graph, builder(&graph->graph, __VA_ARGS__)) : NULL)
#define NODE(tensor) node_of(graph, tensor)

// These fail the graph if an argument is bad, so that the node is not added.
#define NARROW(parameter) narrow(graph, __func__, #parameter, parameter)
#define KNOWN(type, value, known) known_value(graph, #type, (int32_t)(value), known)
#define UP_TO(type, value, last) KNOWN(type, value, (uint32_t)(value) <= (last))
#define REFUSE(status, ...) (graph ? handle_for(graph, graph_fail(&graph->graph, FAIL(status, __VA_ARGS__))) : NULL)

// NOLINTBEGIN(bugprone-macro-parentheses): these define functions
#define UNARY(name, op)                                                   \
    sinter_tensor *sinter_##name(sinter_graph *graph, sinter_tensor *x) { \
        return ADD(OP_##op, NO_PARAMS, x);                                \
    }
#define BINARY(name, op)                                                                    \
    sinter_tensor *sinter_##name(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y) { \
        return ADD(OP_##op, NO_PARAMS, x, y);                                               \
    }
#define TERNARY(name, op)                                                                                     \
    sinter_tensor *sinter_##name(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y, sinter_tensor *z) { \
        return ADD(OP_##op, NO_PARAMS, x, y, z);                                                              \
    }
#define UNARY_WITH_FLOAT(name, op)                                                     \
    sinter_tensor *sinter_##name(sinter_graph *graph, sinter_tensor *x, float value) { \
        return ADD(OP_##op, WITH(k, {value}), x);                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

// The result's strides need not be set.
sinter_tensor *add_node(sinter_graph *graph, enum op op, sinter_tensor *const sources[MAX_SOURCES],
                        union op_params params, struct layout *result);
union op_params cleared_past(union op_params params, size_t size);
// Ops hold their parameters in 32 bits.
int32_t narrow(sinter_graph *graph, const char *call, const char *name, int64_t value);
int32_t known_value(sinter_graph *graph, const char *type, int32_t value, bool known);

#endif
