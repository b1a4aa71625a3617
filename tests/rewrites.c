// What an explanation says of rewrites: which were applied, and why a near match was refused. Nothing is computed.
#include "diagnostics/explain.h"
#include "harness/homes.h"
#include "harness/layer.h"
#include "tests/check.h"
#include "tests/ops/cases.h"

static struct scene scene, *const s = &scene;
static struct text said;

static void explain_as(const struct scene *of, enum notation notation) {
    struct fused_scene fused;
    text_clear(&said);
    if (fuse_scene(&fused, of, PLACE_APART, true) == SINTER_OK)
        explain(&(struct explanation){of->name, &fused.schedule, true, NULL, 0}, notation, &said);
    schedule_free(&fused.schedule);
}

static bool says(const char *words) {
    bool found = strstr(text_string(&said), words) != NULL;
    if (!found)
        printf("no \"%s\" in:\n%s", words, text_string(&said));
    return found;
}

// Explains the graph built so far, and starts another.
static bool graph_says(enum notation notation, const char *words) {
    graph_keep_unread(&scene.graph);
    explain_as(s, notation);
    graph_free(&scene.graph);
    scene.note_count = 0;
    return says(words);
}

static int scores_of(int head_size) {
    int keys = input(s, F32(head_size, 9)), scores = mul_mat(s, keys, input(s, F32(head_size, 5)));
    graph_name(&s->graph, scores, "kq");
    return scores;
}

static int softmax(int x) {
    return build_soft_max(&s->graph, x, NO_NODE, NO_NODE, (struct softmax_params){.scale = 1});
}

static int weigh_values(int probabilities) {
    return mul_mat(s, input(s, ARRANGED(TRANSPOSED, SINTER_F32, 9, 8)), probabilities);
}

static int masked(int scores) {
    return binary(s, OP_ADD, scores, input(s, F32(9, 5)));
}

#define NO_ATTENTION "not rewritten by attention: "

static int promised_hadamard(int rows, int length) {
    int matrix = input(s, F32(length, rows));
    return WITH_PARAMS(s, OP_MUL_MAT, matrix, input(s, F32(length, 5)), .precision = {.is_hadamard = 1});
}

// The precision of a quantised product, once some of its columns are taken first.
static enum precision precision_of_rows(int tokens, int wanted) {
    int product = project(s, SINTER_Q4_K, 256, 48, input(s, F32(256, tokens)));
    binary(s, OP_GET_ROWS, product, filled(s, I32(wanted), IDS(tokens)));
    graph_keep_unread(&scene.graph);
    struct fused_scene fused;
    enum precision precision = PRECISION_ANY;
    if (fuse_scene(&fused, s, PLACE_APART, true) == SINTER_OK) {
        const struct group *last = &fused.schedule.groups[fused.schedule.count - 1];
        precision = last->product.columns == wanted ? last->product.precision : precision;
    }
    schedule_free(&fused.schedule);
    graph_free(&scene.graph);
    scene.note_count = 0;
    return precision;
}

static void rows_taken_first_keep_their_precision(void) {
    CHECK(precision_of_rows(20, 3) == PRECISION_F16);
    CHECK(precision_of_rows(20, 9) == PRECISION_Q8);
    CHECK(precision_of_rows(4, 1) == PRECISION_Q8);
}

static void a_hadamard_matrix_is_not_multiplied(void) {
    promised_hadamard(64, 64);
    CHECK(graph_says(AS_TEXT, "HADAMARD f32 [64,5,1,1]"));
    promised_hadamard(48, 48);
    CHECK(graph_says(AS_TEXT, "not rewritten by fast transform: the length of a row must be a power of two"));
    promised_hadamard(32, 64);
    CHECK(graph_says(AS_TEXT, "not rewritten by fast transform: the new op would give another type or shape"));
}

static void a_broken_attention_chain_names_its_link(void) {
    weigh_values(softmax(unary(s, OP_TANH, scores_of(8))));
    CHECK(graph_says(AS_TEXT, "'kq' f32 [9,5,1,1], never stored\n        " NO_ATTENTION "TANH lies between"));
    weigh_values(softmax(keep(s, scores_of(8))));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "MUL_MAT gives scores that are kept"));
    weigh_values(keep(s, softmax(scores_of(8))));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "SOFT_MAX gives a result that is kept"));
    weigh_values(softmax(masked(masked(scores_of(8)))));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "ADD adds a second mask"));
    weigh_values(softmax(scale(s, masked(scores_of(8)), 2, 0)));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "SCALE follows the mask"));
    weigh_values(softmax(WITH_PARAMS(s, OP_DIAG_MASK_INF, scores_of(8), NO_NODE, .past = 4)));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "DIAG_MASK_INF lies between"));
}

static void a_whole_attention_chain_names_its_operand(void) {
    mul_mat(s, input(s, F32(9, 8)), softmax(scores_of(8)));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "the values are stored transposed"));
    weigh_values(softmax(scores_of(MAX_HEAD_SIZE + 1)));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "the head size must be at most 576"));
    weigh_values(softmax(scale(s, scores_of(8), -1, 0)));
    CHECK(graph_says(AS_TEXT, NO_ATTENTION "the scale is not positive"));
}

static void every_notation_has_both_outcomes(void) {
    static const struct {
        enum notation notation;
        const char *applied, *refused;
    } forms[] = {
        {AS_TEXT, "\n        rewritten by attention\n", "\n        " NO_ATTENTION "SCALE has a bias\n"},
        {AS_DOT, "\\l    rewritten by attention\\l", "\\l    " NO_ATTENTION "SCALE has a bias\\l"},
        {AS_JSON, ", \"rewrites\": [{\"name\": \"attention\", \"applied\": true}]}",
         ", \"rewrites\": [{\"name\": \"attention\", \"applied\": false, \"reason\": \"SCALE has a bias\"}]}"},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        weigh_values(softmax(scores_of(8)));
        weigh_values(softmax(scale(s, scores_of(8), 1, 1)));
        CHECK(graph_says(forms[i].notation, forms[i].applied) && says(forms[i].refused));
    }
}

static void what_is_no_near_match_is_not_mentioned(void) {
    const struct layer layer = {LLAMA, 256, 4, 2, 64, 512, SINTER_Q4_K, SINTER_Q6_K, 8, 32, true};
    layer_whole(s, &layer, input(s, F32(256, 8)));
    build_top_k(&s->graph, softmax(scores_of(8)), 2); // a router
    CHECK(graph_says(AS_TEXT, "FLASH_ATTN_EXT") && !strstr(said.data, "rewritten"));
}

// Splitting the first product renumbers every node after it.
static void a_note_follows_its_node(void) {
    int both = mul_mat(s, weights(s, F16(32, 32)), input(s, F32(32, 5)));
    weigh_values(softmax(keep(s, scores_of(8))));
    binary(s, OP_MUL, slice(s, both, NE(16, 5), 0, 0), slice(s, both, NE(16, 5), 0, 16));
    CHECK(graph_says(AS_TEXT, "'kq' f32 [9,5,1,1]\n        " NO_ATTENTION));
    CHECK(says("rewritten by product split"));
}

static void two_copies_make_one_note(void) {
    int x = build_cont(&s->graph, input(s, F32(8, 9)));
    binary(s, OP_ADD, x, build_cont(&s->graph, input(s, F32(8, 9))));
    CHECK(graph_says(AS_TEXT, "ADD f32 [8,9,1,1]\n        rewritten by copy elision\n\n"));
}

// Cases of the suite, by part of their names.
static const struct expectation {
    const char *name, *words;
} expectations[] = {
    {"MUL_MAT_GET_ROWS(w=q4_K", "rewritten by rows first"},
    {"MUL_MAT_GET_ROWS(w=f16,tokens=2,", "not rewritten by rows first: more rows are taken than there are"},
    {"ATTENTION_CHAIN(keys_change_meanwhile", NO_ATTENTION "the keys change"},
    {"CONV_CHAIN(upscaled_then_transposed", "  rewritten by convolution\n"},
    {"CONV_CHAIN(volume,width=43,planes=5,batch=1", "  rewritten by convolution by frames"},
    {"CONV_CHAIN(volume,width=5,planes=3,batch=33", "by convolution: the batch is too large"},
    {"CONV_CHAIN(causal,side=24", "  rewritten by concat in place"},
    {"CONV_CHAIN(depthwise,flat=0", "CONV_2D_DW"},
    {"CONV_TRANSPOSE_1D(kernel=f16[8,5,16", "  rewritten by convolution by phases"},
    {"CONV_TRANSPOSE_1D(infinite_pixel", "  rewritten by convolution by phases"},
    {"CONV_TRANSPOSE_2D(kernel=f16[3,4,5,8", "  rewritten by convolution by phases"},
    {"CONV_TRANSPOSE_1D(worked", "by phases: there are too few channels"},
    {"STRIDED_CHAIN(modulation_made_after", "  rewritten by late norm"},
    {"STRIDED_CHAIN(copy_aligns_a_matrix", "by copy elision: the copy aligns a matrix"},
    {"STRIDED_CHAIN(source_changes_after_its_copy", "by copy elision: the source changes"},
    {"MERGED_GLU(whole_is_kept", "by product split: the whole result is kept"},
    {"MERGED_GLU(pieces_overlap", "by product split: the ranges of rows overlap"},
    {"MERGED_QKV(only_one_piece_gains,tokens=5", "by product split: a range of a GEMM has no reader"},
    {"DELTA_LAYER(qwen3.5,size=32,heads=8,tokens=1,sequences=1,first_id=1",
     "  rewritten by state fetch\n        rewritten by q and k norms\n        rewritten by state store"},
    {"DELTA_LAYER(qwen3.5,size=32,heads=8,tokens=1,sequences=2", "  rewritten by state move"},
    {"SHARED_EXPERT(reads_sum=0", "  rewritten by own norm"},
    {"DELTA_LAYER(qwen3.5,size=32,heads=8,tokens=40", "by q and k norms: with this many tokens"},
    {"MAMBA_MIXER(size=16,heads=4,tokens=2,sequences=1,first_id=1", "by state store: the new states are read in part"},
    {"MAMBA_MIXER(size=20", "  rewritten by sliding window"},
};

static bool starts_as_expected(struct scene *candidate) {
    const char *name = ((const struct expectation *)candidate->visitor)->name;
    return strncmp(candidate->name, name, strlen(name)) == 0;
}

static void explain_case(struct scene *found) {
    explain_as(found, AS_TEXT);
}

static void a_case_says(struct expectation expectation) {
    static struct scene cases = {.wanted = starts_as_expected, .visit = explain_case};
    cases.visitor = &expectation;
    text_clear(&said);
    every_case(&cases);
    cases.visitor = NULL;
    CHECK(says(expectation.words));
}

int main(void) {
    RUN(a_broken_attention_chain_names_its_link());
    RUN(a_hadamard_matrix_is_not_multiplied());
    RUN(rows_taken_first_keep_their_precision());
    RUN(a_whole_attention_chain_names_its_operand());
    RUN(every_notation_has_both_outcomes());
    RUN(what_is_no_near_match_is_not_mentioned());
    RUN(a_note_follows_its_node());
    RUN(two_copies_make_one_note());
    EACH(struct expectation, expectation, expectations)
        RUN(a_case_says(*expectation));
    text_free(&said);
    return finish_tests();
}
