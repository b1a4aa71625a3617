// Launches that narrow an operand once, for a kernel whose blocks would otherwise each do so.
#include "vulkan/lower.h"

#include "base/os.h"

EMBED_TEXT(copy_text, "vulkan/copy.kernel");
EMBED_TEXT(copying_text, "vulkan/copying.kernel");

enum { COPY_THREADS = 256, COPY_BLOCKS_PER_SM = 8 };

static int64_t count_shares(const struct target *target, struct copy copy) {
    int64_t room = (int64_t)target->sm_count * COPY_BLOCKS_PER_SM / copy.sets;
    return max64(min64(divide_up(copy.pieces, COPY_THREADS), room), 1);
}

bool copy_fits(struct copy copy) {
    return copy.pieces > 0 && copy.sets <= INT32_MAX / 16 / copy.pieces;
}

void write_copy(struct writer *writer, struct copy copy, int64_t offset) {
    int64_t shares = count_shares(writer->target, copy), bytes = 16 * copy.sets * copy.pieces;
    offset = round_up(offset, SCRATCH_ALIGNMENT);
    define(writer, "COPY", constant(bind_scratch(writer, offset, bytes, true)));
    define(writer, "COPY_SCALES", constant(bind_scratch(writer, offset + bytes, 4 * copy.sets * (shares + 1), true)));
    define(writer, "COPY_PIECES", word_argument(writer, copy.pieces));
    define(writer, "SHARES", word_argument(writer, shares));
    CODE(writer, copy_text);
}

sinter_status finish_copying(struct writer *writer, struct copy copy, bool checking, struct launch_sink *sink) {
    reserve_team_space(writer, writer_threads(writer, COPY_THREADS));
    define(writer, "CHECKING", word_argument(writer, checking));
    return writer_finish(writer, copy.sets * count_shares(writer->target, copy), (const char *[]){copying_text, NULL},
                         sink);
}
