/* cuda_model WAY: how much one way of output slows a model on the CUDA runtime, and whether it
 * breaks the model's graph captures. It works in the current folder. The ways are listed below, and
 * those from device memory need ncgds preloaded.
 *
 * The model runs twice through the same frames: alone, and then with output. The first run gives
 * the time to compare with, and the values that the file must hold. The program prints one row of
 * the Markdown table that `cuda_model --heading` begins. docs/dev/hardware.md explains the columns.
 *
 * The exit status is 1 if a capture was broken, a value is wrong or a call failed, and 77 if the
 * CUDA runtime finds no GPU. */
#include "history.h"
#include "model.h"

#include <dlfcn.h>
#include <netcdf_gds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { FRAMES = 6 };
static const char path[] = "history.nc";

static const struct way {
    const char *name;
    enum { NOWHERE, HOST, DEVICE } puts_from;
    bool syncs, in_background;
} ways[] = {
    {"none", NOWHERE, false, false},
    {"stock", HOST, true, false},
    {"sync", DEVICE, true, false},
    {"no-sync", DEVICE, false, false},
    {"background", DEVICE, true, true},
};

/* In milliseconds. */
struct times {
    /* Means over the frames after the first. */
    double steps, calls;
    /* The first frame's calls and steps, which pay for starting ncgds, and then the close. */
    double first_frame, close;
};

static __typeof__(ncgds_wait) *wait_for_background;

/* The milliseconds since the last call. */
static double lap(void)
{
    static double last;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double before = last;
    last = 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
    return last - before;
}

/* Fills `frames`, and returns the mean time of the steps between two. */
static double run_alone(float *frames)
{
    struct captures captures = {0};
    double steps = 0;
    model_rewind();
    for (size_t frame = 0; frame < FRAMES; frame++) {
        memcpy(frames + frame * FRAME_VALUES, model_frame_on_host(), FRAME_VALUES * sizeof(float));
        lap();
        model_advance(&captures);
        steps += frame > 0 ? lap() / (FRAMES - 1) : 0;
    }
    if (captures.broken > 0)
        QUIT(1, "a graph capture broke before there was any output");
    return steps;
}

static struct times run_with_output(const struct way *way, struct captures *captures)
{
    struct times times = {0};
    bool writes = way->puts_from != NOWHERE, from_device = way->puts_from == DEVICE;
    int ncid = writes ? history_create(path, from_device ? NC_HDF5GDS : 0) : -1;
    model_rewind();
    lap();
    for (size_t frame = 0; frame < FRAMES; frame++) {
        if (writes)
            history_put(ncid, frame, from_device ? model_frame() : model_frame_on_host());
        if (way->syncs)
            history_sync(ncid);
        double calls = lap();
        model_advance(captures);
        double steps = lap();
        if (frame == 0) {
            times.first_frame = calls + steps;
        } else {
            times.calls += calls / (FRAMES - 1);
            times.steps += steps / (FRAMES - 1);
        }
    }
    if (writes)
        history_close(ncid);
    int status = way->in_background ? wait_for_background() : 0;
    if (status != 0)
        QUIT(1, "ncgds_wait gave %d", status);
    times.close = lap();
    return times;
}

static const struct way *way_named(const char *name)
{
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(ways[i].name, name) == 0)
            return &ways[i];
    QUIT(2, "usage: cuda_model none|stock|sync|no-sync|background|--heading");
}

/* The way alone decides how the file is written, whatever the user has set. */
static void set_up_ncgds(const struct way *way)
{
    unsetenv("NCGDS_VFD");
    unsetenv("NCGDS_COMPRESS");
    unsetenv("NCGDS_BACKGROUND");
    if (way->in_background && setenv("NCGDS_BACKGROUND", path, 1) != 0)
        QUIT(1, "setenv: %m");
    wait_for_background = dlsym(RTLD_DEFAULT, "ncgds_wait");
    if (way->puts_from == DEVICE && !wait_for_background)
        QUIT(2, "%s needs ncgds; start it with `ncgds run`", way->name);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--heading") == 0) {
        puts("| Way | Steps alone | Steps | Calls | Slowdown | First frame | Close | File MB "
             "| Captures broken | Values |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|---|");
        return 0;
    }
    const struct way *way = way_named(argc == 2 ? argv[1] : "");
    set_up_ncgds(way);
    model_start();
    float *frames = malloc(sizeof(float) * FRAMES * FRAME_VALUES);
    if (!frames)
        QUIT(1, "out of host memory");

    struct captures captures = {0};
    double alone = run_alone(frames);
    struct times times = run_with_output(way, &captures);

    struct stat file = {0};
    bool writes = way->puts_from != NOWHERE;
    bool holds = !writes || history_holds(path, frames, FRAMES);
    if (writes && (stat(path, &file) != 0 || (holds && unlink(path) != 0)))
        QUIT(1, "%s: %m", path);
    free(frames);

    printf("| `%s` | %.1f | %.1f | %.1f | %+.1f%% | %.1f | %.1f | %.1f | %d of %d | %s |\n",
           way->name, alone, times.steps, times.calls,
           100 * ((times.steps + times.calls) / alone - 1), times.first_frame, times.close,
           1e-6 * (double)file.st_size, captures.broken, captures.begun,
           !writes ? "" : holds ? "Right" : "**Wrong**");
    /* The row must not be lost if the libraries' exit handlers hang. */
    fflush(stdout);
    return holds && captures.broken == 0 ? 0 : 1;
}
