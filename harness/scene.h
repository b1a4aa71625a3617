// A scene: a graph, recipes for its inputs, and what is expected of it. Tests and benchmarks are both lists of scenes.
#ifndef SINTER_SCENE_H
#define SINTER_SCENE_H

#include "graph/build.h"
#include "harness/fill.h"

enum { MAX_NOTES = 64, SCENE_NAME_SIZE = 192 };

enum note_kind { NOTE_CONTENTS, NOTE_ANSWER, NOTE_HOME, NOTE_REFUSAL };

// One fact about a node.
struct note {
    enum note_kind kind;
    int node;
    struct fill fill;   // CONTENTS and ANSWER
    int host;           // HOME: the earlier root whose address the node takes
    const char *reason; // REFUSAL: words of it
};

struct scene {
    char name[SCENE_NAME_SIZE]; // as in "MUL_MAT(w=q4_0[256,64],x=f32[256])"
    bool full_only;             // too large or too like others for the default suite
    struct graph graph;
    struct note notes[MAX_NOTES];
    int note_count;
    int fewest_groups, most_groups;
    int runs; // that must all give the same bits

    // A list of cases is a function that describes each in turn to whoever set these.
    bool (*wanted)(struct scene *scene); // NULL wants all
    void (*visit)(struct scene *scene);
    void *visitor;
};

// CASE(s, "OP", "size=%d", size) { nodes and expectations }. The body runs only if the case is wanted.
// Results that no node reads are kept.
#define CASE(s, ...) for (bool wanted_ = scene_begin(s, __VA_ARGS__); wanted_; wanted_ = scene_end(s))
bool scene_begin(struct scene *s, const char *op, const char *format, ...) PRINTF_LIKE(3);
bool scene_end(struct scene *s);

// A shape, with trailing ones left out, and its text for a case's name.
#define NE(...) NE_PADDED(__VA_ARGS__, 1, 1, 1, 1)
#define NE_PADDED(ne0, ne1, ne2, ne3, ...) ((const int64_t[4]){ne0, ne1, ne2, ne3})

#undef UNALIGNED // a macro in Windows's headers
// How an input lies in its leaf. Bytes of the leaf outside it hold NaN.
enum arrangement {
    DENSE,
    PADDED,     // the second half of each row of a leaf that is longer in every dimension
    UNALIGNED,  // dense, but one element or block into the leaf
    PERMUTED,   // dimensions 1 and 2 are swapped in memory
    TRANSPOSED, // dimensions 0 and 1 are
};

// An input as a table row gives it. Trailing dimensions left at zero are 1; EMPTY is a true zero.
struct tensor_spec {
    sinter_type type;
    int64_t ne[4];
    enum arrangement arrangement;
};
enum { EMPTY = -1 };
#define TENSOR(type, ...) ((struct tensor_spec){type, {__VA_ARGS__}, DENSE})
#define ARRANGED(arrangement, type, ...) ((struct tensor_spec){type, {__VA_ARGS__}, arrangement})
#define F32(...) TENSOR(SINTER_F32, __VA_ARGS__)
#define F16(...) TENSOR(SINTER_F16, __VA_ARGS__)
#define I32(...) TENSOR(SINTER_I32, __VA_ARGS__)
#define I64(...) TENSOR(SINTER_I64, __VA_ARGS__)

// Such as "f32[64,4]:padded". The text lasts until the end of the statement.
#define SHOW(spec) (spec_text(spec).text)
struct spec_text {
    char text[80];
};
struct spec_text spec_text(struct tensor_spec spec);
int64_t spec_ne(struct tensor_spec spec, int dim);

// Values in [-1, 1], or integers of up to 15 bits.
int input(struct scene *s, struct tensor_spec spec);
int filled(struct scene *s, struct tensor_spec spec, struct fill fill);
// Values that keep a product's result as large as its input.
int weights(struct scene *s, struct tensor_spec spec);

int unary(struct scene *s, enum op op, int x);
int binary(struct scene *s, enum op op, int x, int y);
// PARAMS(.dim = 2) and the like.
#define PARAMS(...) (&(const union op_params){__VA_ARGS__})
#define WITH_PARAMS(s, op, x, y, ...) build_with_params(&(s)->graph, op, x, y, PARAMS(__VA_ARGS__), NULL)
// Writes over x.
int binary_in_place(struct scene *s, enum op op, int x, int y);
int scale(struct scene *s, int x, float factor, float bias);
int rms_norm(struct scene *s, int x, float eps);
int mul_mat(struct scene *s, int w, int x);
int reshape(struct scene *s, int x, const int64_t ne[4]);
int swap_axes(struct scene *s, int x, int a, int b);
// The part of x that has this shape and starts at `first` in dimension `dim`.
int slice(struct scene *s, int x, const int64_t ne[4], int dim, int64_t first);
// Rotates whole heads, unscaled.
struct rope_params plain_rope(int dims, sinter_rope_mode mode);

int keep(struct scene *s, int node);
// Gives a result the address of a root that is no longer needed by then, as ggml's allocator may.
void place_on(struct scene *s, int node, int host);
// A worked answer, which the reference must give.
void expect_answer(struct scene *s, int node, struct fill answer);
void expect_groups(struct scene *s, int count);
void expect_at_most_groups(struct scene *s, int count);
// The fusion pass must leave the node out of a group, for a reason that has these words.
void expect_refusal(struct scene *s, int node, const char *reason);

#endif
