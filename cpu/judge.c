// Lends the reference to diagnostics/, a node at a time.
#include "backend/judge.h"

#include "cpu/reference.h"

const struct judge cpu_judge = {reference_compute_node, value_decode, value_encode};
