/* A small model on the CUDA runtime. A call that fails ends the program, with a line on stderr. */
#ifndef MODEL_H
#define MODEL_H

#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QUIT(status, format, ...)                                                                  \
    (fprintf(stderr, "cuda_model: " format "\n", ##__VA_ARGS__), fflush(stdout), _exit(status))

enum { SKIPPED = 77 };

/* The model's state is a frame of output: 96 MiB of floats, one variable after the other. */
enum { VARIABLES = 48, LEVELS = 8, ROWS = 256, COLUMNS = 256 };
enum { VARIABLE_VALUES = LEVELS * ROWS * COLUMNS, FRAME_VALUES = VARIABLES * VARIABLE_VALUES };

struct captures {
    int begun, broken;
};

/* Takes the first GPU, and finds how many steps keep it busy for a quarter of a second. Ends the
 * program as skipped if the CUDA runtime finds no GPU. */
void model_start(void);

/* Returns to the first frame. From there, the model goes through the same values every time. */
void model_rewind(void);

/* Computes the next frame, and waits for it. The first thing that it does is to begin a graph
 * capture. The steps of a broken capture are run again without one. */
void model_advance(struct captures *captures);

/* The frame, in device memory. */
const float *model_frame(void);

/* The frame, copied to pinned host memory that the next such call overwrites. */
const float *model_frame_on_host(void);

#ifdef __cplusplus
}
#endif

#endif
