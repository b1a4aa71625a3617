// The calls for recurrent layers, and for hyper-connections.
#include "api/nodes.h"

BINARY(ssm_conv, SSM_CONV)

sinter_tensor *sinter_ssm_scan(sinter_graph *graph, sinter_tensor *states, sinter_tensor *x, sinter_tensor *dt,
                               sinter_tensor *a, sinter_tensor *b, sinter_tensor *c, sinter_tensor *ids,
                               int64_t snapshots) {
    return ADD(OP_SSM_SCAN, WITH(recurrence, {.snapshots = NARROW(snapshots)}), states, x, dt, a, b, c, ids);
}

sinter_tensor *sinter_gated_delta_net(sinter_graph *graph, sinter_tensor *q, sinter_tensor *k, sinter_tensor *v,
                                      sinter_tensor *gate, sinter_tensor *beta, sinter_tensor *states,
                                      int64_t snapshots) {
    return ADD(OP_GATED_DELTA_NET, WITH(recurrence, {.snapshots = NARROW(snapshots)}), q, k, v, gate, beta, states);
}

sinter_tensor *sinter_rwkv_wkv6(sinter_graph *graph, sinter_tensor *k, sinter_tensor *v, sinter_tensor *r,
                                sinter_tensor *bonus, sinter_tensor *decay, sinter_tensor *states) {
    return ADD(OP_RWKV_WKV6, NO_PARAMS, k, v, r, bonus, decay, states);
}

sinter_tensor *sinter_rwkv_wkv7(sinter_graph *graph, sinter_tensor *r, sinter_tensor *decay, sinter_tensor *k,
                                sinter_tensor *v, sinter_tensor *a, sinter_tensor *b, sinter_tensor *states) {
    return ADD(OP_RWKV_WKV7, NO_PARAMS, r, decay, k, v, a, b, states);
}

sinter_tensor *sinter_gated_linear_attn(sinter_graph *graph, sinter_tensor *k, sinter_tensor *v, sinter_tensor *q,
                                        sinter_tensor *decay, sinter_tensor *states, float scale) {
    return ADD(OP_GATED_LINEAR_ATTN, WITH(k, {scale}), k, v, q, decay, states);
}

sinter_tensor *sinter_dsv4_hc_pre(sinter_graph *graph, sinter_tensor *streams, sinter_tensor *weights) {
    return ADD(OP_DSV4_HC_PRE, WITH(merging, {.scale = 1}), streams, weights);
}

sinter_tensor *sinter_dsv4_hc_pre_gated(sinter_graph *graph, sinter_tensor *streams, sinter_tensor *gates,
                                        float scale) {
    return ADD(OP_DSV4_HC_PRE, WITH(merging, {.scale = scale, .gated = true}), streams, gates);
}

sinter_tensor *sinter_dsv4_hc_post(sinter_graph *graph, sinter_tensor *x, sinter_tensor *streams,
                                   sinter_tensor *weights, sinter_tensor *mixing) {
    return ADD(OP_DSV4_HC_POST, NO_PARAMS, x, streams, weights, mixing);
}

sinter_tensor *sinter_dsv4_hc_comb(sinter_graph *graph, sinter_tensor *mixes, sinter_tensor *scales,
                                   sinter_tensor *bases, float eps, int64_t rounds) {
    return ADD(OP_DSV4_HC_COMB, WITH(balancing, {eps, NARROW(rounds)}), mixes, scales, bases);
}
