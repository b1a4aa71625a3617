#include "bench/problems.h"

#include "backend/device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool same_problem(const struct problem *a, const struct problem *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static bool has_problem(const struct problems *problems, const struct problem *problem) {
    for (int i = 0; i < problems->count; i++)
        if (same_problem(&problems->list[i], problem))
            return true;
    return false;
}

sinter_status problems_add(struct problems *problems, struct problem problem) {
    if (has_problem(problems, &problem))
        return SINTER_OK;
    TRY(reserve(&problems->list, &problems->capacity, problems->count, sizeof problem));
    problems->list[problems->count++] = problem;
    return SINTER_OK;
}

struct collector {
    struct launch_sink sink;
    struct problems *problems;
};

static sinter_status collect(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    (void)recipe;
    bool chose = launch->blocks && launch->choice.candidates;
    return chose ? problems_add(((struct collector *)sink)->problems, launch->choice.problem) : SINTER_OK;
}

sinter_status problems_of_scene(struct problems *problems, const sinter_device *device, const struct scene *scene) {
    struct collector collector = {{collect}, problems};
    struct target untuned = device->target;
    untuned.rules = NULL;
    struct fused_scene fused;
    sinter_status status = fuse_scene(&fused, scene, PLACE_APART, fusion_by_default());
    for (int g = 0; status == SINTER_OK && g < fused.schedule.count; g++)
        status = device->driver->lower(&untuned, &fused.schedule.groups[g], &collector.sink);
    schedule_free(&fused.schedule);
    return status;
}

static void add_product(struct scene *s, const struct problem *p) {
    int matrices = weights(s, TENSOR((sinter_type)p->type, p->k, p->m, p->batch));
    mul_mat(s, matrices, input(s, F32(p->k, p->n, p->batch)));
}

static void add_experts(struct scene *s, const struct problem *p) {
    int64_t used = 8;
    while (used > p->batch || p->n % used)
        used /= 2;
    int matrices = weights(s, TENSOR((sinter_type)p->type, p->k, p->m, p->batch));
    int x = input(s, F32(p->k, 1, p->n / used));
    build_with_ids(&s->graph, OP_MUL_MAT_ID, matrices, x, filled(s, I32(used, p->n / used), IDS(p->batch)));
}

// A 3 x 3 window if the depth allows one, over an image as near to square as may be. See kernels/swap.h.
static void add_convolution(struct scene *s, const struct problem *p, bool swapped) {
    int64_t places = swapped ? p->n : p->m, filters = swapped ? p->m : p->n, height = (int64_t)sqrt((double)places);
    while (places % height)
        height--;
    int side = p->k % 9 ? 1 : 3;
    int64_t channels = p->k / side / side;
    double range = sqrt(3.0 / (double)p->k);
    sinter_type type = (sinter_type)p->type;
    int kernel = filled(s, TENSOR(swapped ? type : SINTER_F16, side, side, channels, filters), UNIFORM(-range, range));
    int image = input(s, TENSOR(swapped ? SINTER_F32 : type, places / height, height, channels, p->batch));
    WITH_PARAMS(s, OP_CONV_2D, kernel, image,
                .window = {.stride = {1, 1}, .pad = {side / 2, side / 2}, .dilation = {1, 1}});
}

// As llama.cpp lays it out. Without GQA, attention that has no more keys than queries is taken to be an image's.
static void add_attention(struct scene *s, const struct problem *p) {
    int qkv[3] = {input(s, ARRANGED(PERMUTED, SINTER_F32, p->k, p->m, p->batch * p->gqa))};
    for (int i = 1; i < 3; i++)
        qkv[i] = filled(s, ARRANGED(PERMUTED, (sinter_type)p->type, p->k, p->n, p->batch), UNIFORM(-2, 2));
    int mask = p->gqa > 1 || p->m < p->n ? filled(s, F16(p->n, p->m), CAUSAL_MASK(max64(p->n - p->m, 0))) : NO_NODE;
    build_attention(&s->graph, qkv, mask, NO_NODE, (struct softmax_params){.scale = 1 / sqrtf((float)p->k)});
}

// Sizes are tried at the top of their buckets first. Work that large may be cut into slices, which are other problems.
enum variant { TOP_OF_BUCKET, SWAPPED, BOTTOM_OF_BUCKET, VARIANTS };

static sinter_status build_variant(struct scene *scene, struct problem shape, enum variant variant) {
    graph_free(&scene->graph);
    *scene = (struct scene){0};
    scene_begin(scene, "TUNE", "variant=%d", variant);
    shape.n = variant == BOTTOM_OF_BUCKET ? shape.n / 2 + 1 : shape.n;
    if (shape.work == WORK_ATTENTION)
        add_attention(scene, &shape);
    else if (shape.work == WORK_CONVOLUTION)
        add_convolution(scene, &shape, variant == SWAPPED);
    else if (shape.work == WORK_EXPERTS)
        add_experts(scene, &shape);
    else
        add_product(scene, &shape);
    TRY(graph_status(&scene->graph));
    return graph_keep_unread(&scene->graph);
}

sinter_status problems_of_shape(struct problems *problems, const sinter_device *device, struct problem shape) {
    struct scene scene = {0};
    // A printed problem stands for itself, whichever variant poses it.
    bool is_problem = pose_problem(&scene, device, &shape) == SINTER_OK;
    sinter_status status = is_problem ? problems_add(problems, shape) : build_variant(&scene, shape, TOP_OF_BUCKET);
    if (status == SINTER_OK && !is_problem)
        status = problems_of_scene(problems, device, &scene);
    graph_free(&scene.graph);
    return status;
}

sinter_status pose_problem(struct scene *scene, const sinter_device *device, const struct problem *problem) {
    for (enum variant variant = 0; variant < VARIANTS; variant++) {
        struct problems posed = {0};
        bool poses = build_variant(scene, *problem, variant) == SINTER_OK &&
                     problems_of_scene(&posed, device, scene) == SINTER_OK && has_problem(&posed, problem);
        free(posed.list);
        if (poses)
            return SINTER_OK;
    }
    return FAIL(SINTER_UNSUPPORTED, "no lone product or attention poses this problem on %s", device->info.name);
}
