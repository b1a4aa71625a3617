#include "plugin/ledger.h"

#include <stdlib.h>
#include <string.h>

sinter_status ledger_start(struct ledger *ledger, const struct host_tensor *const *tensors, int count, int spare) {
    if (count < 0 || count > MAX_NODES)
        return FAIL(SINTER_INVALID, "a graph holds at most %d nodes", MAX_NODES);
    int most = spare;
    for (int i = 0; i < count; i++) {
        most += 1 + (tensors[i]->view_src != NULL);
        for (int s = 0; s < HOST_MAX_SRC; s++)
            if (tensors[i]->src[s])
                most += 1 + (tensors[i]->src[s]->view_src != NULL);
    }
    ledger->count = 0;
    ledger->slot_count = 16;
    while (ledger->slot_count < 2 * most)
        ledger->slot_count *= 2;
    TRY(reserve(&ledger->entries, &ledger->capacity, most, sizeof *ledger->entries));
    TRY(reserve(&ledger->slots, &ledger->slot_capacity, ledger->slot_count - 1, sizeof *ledger->slots));
    memset(ledger->slots, 0, (size_t)ledger->slot_count * sizeof *ledger->slots);
    return SINTER_OK;
}

// The tensor's slot, or the empty one that it would take.
static int *find_slot(const struct ledger *ledger, const struct host_tensor *tensor) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    for (uint64_t at = (uintptr_t)tensor * golden_ratio >> 32;; at++) {
        int *slot = &ledger->slots[at & (uint64_t)(ledger->slot_count - 1)];
        if (!*slot || ledger->entries[*slot - 1].tensor == tensor)
            return slot;
    }
}

struct entry *ledger_entry(struct ledger *ledger, const struct host_tensor *tensor) {
    int *slot = find_slot(ledger, tensor);
    if (!*slot) {
        ledger->entries[ledger->count++] = (struct entry){.tensor = tensor, .node = NO_NODE};
        *slot = ledger->count;
    }
    return &ledger->entries[*slot - 1];
}

const struct entry *ledger_find(const struct ledger *ledger, const struct host_tensor *tensor) {
    int number = *find_slot(ledger, tensor);
    return number ? &ledger->entries[number - 1] : NULL;
}

void ledger_free(struct ledger *ledger) {
    free(ledger->entries);
    free(ledger->slots);
    *ledger = (struct ledger){0};
}
