// Copies between cards.
#ifndef SINTER_CUDA_PEERS_H
#define SINTER_CUDA_PEERS_H

#include "cuda/library.h"

// False if SINTER_CUDA_PEERS=0, for a board on which cards that reach each other hang.
bool cuda_peers_allowed(void);
sinter_status cuda_copy_to_peer(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                                int64_t size);

#endif
