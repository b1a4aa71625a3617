#include "plugin/measure.h"

#include "plugin/host.h"

enum { DECOY_WORDS = 128, LANDMARKS = 2 };

// Two layouts may have one length, so the host is also made to call some slots.
struct gauge {
    const char *noun;
    int first_word;       // where the table starts in its object
    const char *accessor; // returns the field that follows the table
    struct landmark {
        const char *function; // calls this slot, and follows no pointer but its first argument
        size_t call;
    } landmarks[LANDMARKS];
};

static const struct gauge gauges[TABLE_COUNT] = {
    [TYPE_TABLE] = {"buffer types",
                    0,
                    "ggml_backend_buft_get_device",
                    {{"ggml_backend_buft_get_alignment", offsetof(struct host_backend_buffer_type_i, get_alignment)},
                     {"ggml_backend_buft_is_host", offsetof(struct host_backend_buffer_type_i, is_host)}}},
    [BUFFER_TABLE] = {"buffers",
                      0,
                      "ggml_backend_buffer_get_type",
                      {{"ggml_backend_buffer_clear", offsetof(struct host_backend_buffer_i, clear)}}},
    [BACKEND_TABLE] = {"back ends",
                       1,
                       "ggml_backend_get_device",
                       {{"ggml_backend_synchronize", offsetof(struct host_backend_i, synchronize)},
                        {"ggml_backend_name", offsetof(struct host_backend_i, get_name)}}},
    [DEVICE_TABLE] = {"devices",
                      0,
                      "ggml_backend_dev_backend_reg",
                      {{"ggml_backend_dev_buffer_type", offsetof(struct host_backend_device_i, get_buffer_type)},
                       {"ggml_backend_event_new", offsetof(struct host_backend_device_i, event_new)}}},
};

typedef const void *(*host_function)(void *object, uintptr_t unused);

static sinter_status find(const char *name, host_function *function) {
    return host_find(&(struct os_symbol){name, 0, false}, 1, (void *)function);
}

struct decoy {
    any_function words[DECOY_WORDS];
    bool hit;
};

static const void *miss(struct decoy *decoy) {
    (void)decoy;
    return NULL;
}

static const void *hit(struct decoy *decoy) {
    decoy->hit = true;
    return NULL;
}

static bool calls_word(host_function function, int word) {
    struct decoy decoy = {.hit = false};
    for (int i = 0; i < DECOY_WORDS; i++)
        decoy.words[i] = (any_function)(i == word ? hit : miss);
    function(&decoy, 0);
    return decoy.hit;
}

static bool reads_word(host_function accessor, int word) {
    const void *words[DECOY_WORDS];
    for (int i = 0; i < DECOY_WORDS; i++)
        words[i] = &words[i];
    return accessor((void *)words, 0) == &words[word];
}

static sinter_status measure(enum host_table table) {
    const struct gauge *gauge = &gauges[table];
    host_function accessor, callers[LANDMARKS] = {0};
    TRY(find(gauge->accessor, &accessor));
    for (int i = 0; i < LANDMARKS && gauge->landmarks[i].function; i++)
        TRY(find(gauge->landmarks[i].function, &callers[i]));
    for (const struct table_layout *row = table_layouts; row < table_layouts + table_layout_count; row++) {
        bool matches = row->table == table && reads_word(accessor, gauge->first_word + row->length);
        for (int i = 0; matches && i < LANDMARKS && callers[i]; i++)
            matches = calls_word(callers[i], gauge->first_word + table_slot(row, gauge->landmarks[i].call));
        if (matches) {
            host_tables[table] = row;
            return SINTER_OK;
        }
    }
    return FAIL(SINTER_UNSUPPORTED, "its %s have another layout", gauge->noun);
}

sinter_status measure_tables(void) {
    for (enum host_table table = 0; table < TABLE_COUNT; table++)
        TRY(measure(table));
    return SINTER_OK;
}
