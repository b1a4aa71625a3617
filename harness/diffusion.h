// Blocks of diffusion models, node for node as stable-diffusion.cpp builds them by default.
#ifndef SINTER_DIFFUSION_H
#define SINTER_DIFFUSION_H

#include "harness/scene.h"

// Each adds its weights, and returns its result. Images are [width, height, channels, batch].
int diffusion_conv(struct scene *s, int image, int size, int filters, int stride);
// Twice a group norm, its affine, SiLU and a 3x3 convolution; then the residual.
int diffusion_res_block(struct scene *s, int image, int groups);
// q, k and v are [width, tokens]. The mask may be NO_NODE.
int diffusion_attention(struct scene *s, const int qkv[3], int heads, int mask);
// Layer norm, biased q, k, v and output, and a GELU network four times as wide, with residuals. x is [width, tokens].
int diffusion_transformer(struct scene *s, int x, int heads);

// Each is one case, which must fuse into as few groups as Sinter promises.
void res_block_case(struct scene *s, const char *name, int side, int channels);
void transformer_case(struct scene *s, const char *name, int tokens, int width, int heads);

#endif
