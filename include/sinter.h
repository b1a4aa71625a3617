/* Sinter: fused tensor graphs on the CPU, CUDA, OpenCL and Vulkan.
 *
 * Shapes follow ggml: four dimensions, ne[0] the innermost, strides in bytes. Bytes are counted in size_t, and
 * elements in int64_t.
 * A call that fails returns a status or NULL, and sinter_last_error() says why. A graph keeps its first failure and
 * later calls pass it along, so among the calls that take a graph it is enough to check sinter_graph_compute().
 * Check the others at once: a NULL from sinter_tensor_new(), passed as an optional operand, means that there is none.
 * A device and its tensors may be shared between threads; a graph is used by one thread at a time. */
#ifndef SINTER_H
#define SINTER_H

#include <stddef.h>
#include <stdint.h>

/* The major number is the shared library's: while it stays, calls are only added. */
#define SINTER_VERSION_MAJOR 0
#define SINTER_VERSION_MINOR 1
#define SINTER_VERSION_PATCH 0
/* The same as a string, with dots. Names that end in an underscore are private. */
#define SINTER_VERSION SINTER_DOTTED_(SINTER_VERSION_MAJOR, SINTER_VERSION_MINOR, SINTER_VERSION_PATCH)
#define SINTER_DOTTED_(a, b, c) SINTER_QUOTED_(a) "." SINTER_QUOTED_(b) "." SINTER_QUOTED_(c)
#define SINTER_QUOTED_(x) #x

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define SINTER_API __attribute__((visibility("default")))
#else
#define SINTER_API
#endif

typedef struct sinter_device sinter_device;
typedef struct sinter_graph sinter_graph;
typedef struct sinter_tensor sinter_tensor;

/* Each enum ends in a value that only fixes its width, so that C++ may cast any number from 0 up to it. */
typedef enum sinter_status {
    SINTER_OK = 0,
    SINTER_INVALID = 1,     /* a bad argument, shape or type */
    SINTER_UNSUPPORTED = 2, /* well formed, but beyond Sinter or this device */
    SINTER_NO_MEMORY = 3,
    SINTER_UNAVAILABLE = 4, /* no such device, or its driver or compiler is missing */
    SINTER_DEVICE_FAILED = 5,
    SINTER_STATUS_MAX_ENUM = 0x7fffffff
} sinter_status;

/* The values are ggml's type ids, as stored in GGUF files. */
typedef enum sinter_type {
    SINTER_F32 = 0,
    SINTER_F16 = 1,
    SINTER_Q4_0 = 2,
    SINTER_Q4_1 = 3,
    SINTER_Q5_0 = 6,
    SINTER_Q5_1 = 7,
    SINTER_Q8_0 = 8,
    SINTER_Q2_K = 10,
    SINTER_Q3_K = 11,
    SINTER_Q4_K = 12,
    SINTER_Q5_K = 13,
    SINTER_Q6_K = 14,
    SINTER_IQ2_XXS = 16,
    SINTER_IQ2_XS = 17,
    SINTER_IQ3_XXS = 18,
    SINTER_IQ1_S = 19,
    SINTER_IQ4_NL = 20,
    SINTER_IQ3_S = 21,
    SINTER_IQ2_S = 22,
    SINTER_IQ4_XS = 23,
    SINTER_I8 = 24,
    SINTER_I16 = 25,
    SINTER_I32 = 26,
    SINTER_I64 = 27,
    SINTER_IQ1_M = 29,
    SINTER_BF16 = 30,
    SINTER_TQ1_0 = 34,
    SINTER_TQ2_0 = 35,
    SINTER_MXFP4 = 39,
    SINTER_NVFP4 = 40,
    SINTER_Q1_0 = 41,
    SINTER_Q2_0 = 42,
    SINTER_F8_E4M3 = 43,
    SINTER_TYPE_MAX_ENUM = 0x7fffffff
} sinter_type;

/* The SINTER_VERSION of the library that is running. */
SINTER_API const char *sinter_version(void);
/* Why this thread's latest failing call failed. Valid until the thread's next call. */
SINTER_API const char *sinter_last_error(void);

/* Devices ---------------------------------------------------------------------------------------------------------- */

/* The devices on this machine, best first. Names are "cuda0", "vulkan0", "opencl0", "cpu" and so on. */
SINTER_API int sinter_device_count(void);
SINTER_API const char *sinter_device_name_at(int index);
/* A NULL name opens the best device that works. */
SINTER_API sinter_device *sinter_device_open(const char *name);
/* Tensors and graphs keep their device alive, so they may be freed in any order. */
SINTER_API void sinter_device_close(sinter_device *device);
SINTER_API const char *sinter_device_name(const sinter_device *device);
SINTER_API const char *sinter_device_description(const sinter_device *device);
/* Waits for all work sent so far. */
SINTER_API sinter_status sinter_device_wait(sinter_device *device);

/* Tensors ---------------------------------------------------------------------------------------------------------- */

/* The bytes that `count` values of a row take, or 0 if the type is unknown or they do not fill whole blocks. */
SINTER_API size_t sinter_row_bytes(sinter_type type, int64_t count);
/* A contiguous, zeroed tensor that lives on the device until it is freed: a weight, a cache or an input. */
SINTER_API sinter_tensor *sinter_tensor_new(sinter_device *device, sinter_type type, int64_t ne0, int64_t ne1,
                                            int64_t ne2, int64_t ne3);
/* Only for tensors from sinter_tensor_new(). Views and results belong to their graph. */
SINTER_API void sinter_tensor_free(sinter_tensor *tensor);
/* The name appears in messages. Returns the tensor. */
SINTER_API sinter_tensor *sinter_tensor_named(sinter_tensor *tensor, const char *name);
SINTER_API sinter_type sinter_tensor_type(const sinter_tensor *tensor);
SINTER_API int64_t sinter_tensor_ne(const sinter_tensor *tensor, int dim);
SINTER_API size_t sinter_tensor_nb(const sinter_tensor *tensor, int dim);
/* The bytes from the first element to the end of the last. */
SINTER_API size_t sinter_tensor_bytes(const sinter_tensor *tensor);
/* Both take effect after all work sent so far, and are done with `data` when they return. They refuse a view that is
 * not contiguous: read it through sinter_cont(), and write it through sinter_copy(). */
SINTER_API sinter_status sinter_tensor_write(sinter_tensor *tensor, const void *data, size_t offset, size_t size);
SINTER_API sinter_status sinter_tensor_read(const sinter_tensor *tensor, void *data, size_t offset, size_t size);

/* Graphs ----------------------------------------------------------------------------------------------------------- */

/* Nodes take effect in the order in which they were added. */
SINTER_API sinter_graph *sinter_graph_new(sinter_device *device);
SINTER_API void sinter_graph_free(sinter_graph *graph);
/* Like sinter_tensor_new(), but the tensor belongs to the graph, and a failure is the graph's. */
SINTER_API sinter_tensor *sinter_graph_input(sinter_graph *graph, sinter_type type, int64_t ne0, int64_t ne1,
                                             int64_t ne2, int64_t ne3);
/* Makes a result readable. A result that no other node uses always is; others may be fused away. Returns the tensor. */
SINTER_API sinter_tensor *sinter_graph_keep(sinter_graph *graph, sinter_tensor *tensor);
/* Fusion is on, unless SINTER_FUSION=0. */
SINTER_API void sinter_graph_set_fusion(sinter_graph *graph, int enabled);
/* Starts the work and may return before it ends. Call it again to repeat the graph on new contents. */
SINTER_API sinter_status sinter_graph_compute(sinter_graph *graph);

/* Views share their parent's bytes. */
SINTER_API sinter_tensor *sinter_view(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                                      int64_t ne3, size_t nb1, size_t nb2, size_t nb3, size_t offset);
/* Positions [first, first + count) of dimension `dim`. */
SINTER_API sinter_tensor *sinter_slice(sinter_graph *graph, sinter_tensor *x, int dim, int64_t first, int64_t count);
SINTER_API sinter_tensor *sinter_reshape(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                                         int64_t ne3);
/* Dimension i of x becomes dimension axis<i>. */
SINTER_API sinter_tensor *sinter_permute(sinter_graph *graph, sinter_tensor *x, int axis0, int axis1, int axis2,
                                         int axis3);

/* A contiguous copy, in the same or another type. */
SINTER_API sinter_tensor *sinter_cont(sinter_graph *graph, sinter_tensor *x);
SINTER_API sinter_tensor *sinter_cast(sinter_graph *graph, sinter_tensor *x, sinter_type type);
/* Writes x into `into`, which has as many elements, and returns a view of `into`. */
SINTER_API sinter_tensor *sinter_copy(sinter_graph *graph, sinter_tensor *x, sinter_tensor *into);
/* x and then y along dimension `dim`. */
SINTER_API sinter_tensor *sinter_concat(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y, int dim);
/* Tiles x over a shape that it divides. */
SINTER_API sinter_tensor *sinter_repeat(sinter_graph *graph, sinter_tensor *x, int64_t ne0, int64_t ne1, int64_t ne2,
                                        int64_t ne3);
/* Adds zeros at each end of dimension `dim`. */
SINTER_API sinter_tensor *sinter_pad(sinter_graph *graph, sinter_tensor *x, int dim, int64_t before, int64_t after);
/* Row i of the result is row ids[i] of x. An id out of range reads as NaN (0 for integers). */
SINTER_API sinter_tensor *sinter_get_rows(sinter_graph *graph, sinter_tensor *x, sinter_tensor *ids);
/* Writes row i of `rows` to row ids[i] of `into`, and returns a view of `into`. An id out of range writes nothing.
 * The ids must be distinct: if one repeats, which row wins is unspecified. */
SINTER_API sinter_tensor *sinter_set_rows(sinter_graph *graph, sinter_tensor *into, sinter_tensor *rows,
                                          sinter_tensor *ids);

/* The smaller operand repeats over the larger. */
SINTER_API sinter_tensor *sinter_add(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y);
SINTER_API sinter_tensor *sinter_sub(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y);
SINTER_API sinter_tensor *sinter_mul(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y);
SINTER_API sinter_tensor *sinter_div(sinter_graph *graph, sinter_tensor *x, sinter_tensor *y);
/* x * scale + bias */
SINTER_API sinter_tensor *sinter_scale(sinter_graph *graph, sinter_tensor *x, float scale, float bias);
SINTER_API sinter_tensor *sinter_tanh(sinter_graph *graph, sinter_tensor *x);
SINTER_API sinter_tensor *sinter_sigmoid(sinter_graph *graph, sinter_tensor *x);
SINTER_API sinter_tensor *sinter_silu(sinter_graph *graph, sinter_tensor *x);
/* The approximation by tanh, and the exact form. */
SINTER_API sinter_tensor *sinter_gelu(sinter_graph *graph, sinter_tensor *x);
SINTER_API sinter_tensor *sinter_gelu_erf(sinter_graph *graph, sinter_tensor *x);
/* silu(gate) * up and gelu(gate) * up */
SINTER_API sinter_tensor *sinter_swiglu(sinter_graph *graph, sinter_tensor *gate, sinter_tensor *up);
SINTER_API sinter_tensor *sinter_geglu(sinter_graph *graph, sinter_tensor *gate, sinter_tensor *up);

/* Along rows. Like every norm here, they leave the weight and bias to sinter_mul() and sinter_add(), which fuse. */
SINTER_API sinter_tensor *sinter_rms_norm(sinter_graph *graph, sinter_tensor *x, float eps);
SINTER_API sinter_tensor *sinter_layer_norm(sinter_graph *graph, sinter_tensor *x, float eps);
/* Each row becomes its sum. */
SINTER_API sinter_tensor *sinter_sum_rows(sinter_graph *graph, sinter_tensor *x);
/* The I32 indices of each row's `count` largest values, the largest first. */
SINTER_API sinter_tensor *sinter_top_k(sinter_graph *graph, sinter_tensor *x, int64_t count);
/* softmax(x * scale + mask) along rows. The mask may be NULL. A fully masked row gives zeros. */
SINTER_API sinter_tensor *sinter_soft_max(sinter_graph *graph, sinter_tensor *x, sinter_tensor *mask, float scale);
/* w [K, M] and x [K, N] give [M, N] in F32. The last two dimensions of w are shared by groups of x's. */
SINTER_API sinter_tensor *sinter_mul_mat(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x);
/* w [K, M, experts], x [K, 1 or used, tokens] and ids [used, tokens] give [M, used, tokens]: each column by the matrix
 * that its id names. An id of -1 gives zeros. */
SINTER_API sinter_tensor *sinter_mul_mat_id(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x,
                                            sinter_tensor *ids);

typedef enum sinter_rope_mode {
    SINTER_ROPE_ADJACENT = 0,
    SINTER_ROPE_NEOX = 2,
    SINTER_ROPE_MODE_MAX_ENUM = 0x7fffffff
} sinter_rope_mode;
/* Rotates the first `dims` values of each head of x [size, heads, tokens] by I32 positions [tokens].
 * freq_factors [dims / 2] may be NULL. */
SINTER_API sinter_tensor *sinter_rope(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions,
                                      sinter_tensor *freq_factors, int64_t dims, sinter_rope_mode mode,
                                      float freq_base);
/* The same with linear or YaRN scaling; the parameters are those of ggml_rope_ext. */
SINTER_API sinter_tensor *sinter_rope_scaled(sinter_graph *graph, sinter_tensor *x, sinter_tensor *positions,
                                             sinter_tensor *freq_factors, int64_t dims, sinter_rope_mode mode,
                                             int64_t original_context, float freq_base, float freq_scale,
                                             float ext_factor, float attn_factor, float beta_fast, float beta_slow);
/* q [size, tokens, heads], k and v [size, keys, kv heads] and mask [keys, tokens] give [v size, heads, tokens].
 * The mask may be NULL, and a softcap of 0 means none. */
SINTER_API sinter_tensor *sinter_attention(sinter_graph *graph, sinter_tensor *q, sinter_tensor *k, sinter_tensor *v,
                                           sinter_tensor *mask, float scale, float softcap);

/* Images are [width, height, channels, batch]. A signal is an image of height 1. */

/* w [kernel width, kernel height, channels, outputs] slides over x, which is padded with zeros on both sides. */
SINTER_API sinter_tensor *sinter_conv_2d(sinter_graph *graph, sinter_tensor *w, sinter_tensor *x, int64_t stride0,
                                         int64_t stride1, int64_t pad0, int64_t pad1, int64_t dilation0,
                                         int64_t dilation1);
/* The number of groups must divide the channels. */
SINTER_API sinter_tensor *sinter_group_norm(sinter_graph *graph, sinter_tensor *x, int64_t groups, float eps);
typedef enum sinter_sampling {
    SINTER_NEAREST = 0,
    SINTER_BILINEAR = 1,
    SINTER_BICUBIC = 2,
    SINTER_SAMPLING_MAX_ENUM = 0x7fffffff
} sinter_sampling;
SINTER_API sinter_tensor *sinter_upscale(sinter_graph *graph, sinter_tensor *x, int64_t width, int64_t height,
                                         sinter_sampling sampling);
/* Timesteps [N] give [size, N]: cosines and then sines, at frequencies from 1 down towards 1 / longest_period. */
SINTER_API sinter_tensor *sinter_timestep_embedding(sinter_graph *graph, sinter_tensor *timesteps, int64_t size,
                                                    int64_t longest_period);

#ifdef __cplusplus
}
#endif
#endif
