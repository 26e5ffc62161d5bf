/* A toy model that saves compressed temperatures, and closes a file after each frame. It is plain
 * netCDF and knows nothing of ncgds: `ncgds run` makes it faster as it is.
 *
 *     cc -O2 model.c -o model -lnetcdf -lm
 *     ncgds run --background 'out_*' ./model write out [FRAMES]    # out_0.nc, out_1.nc, ...
 *     ./model verify out [FRAMES]
 */
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "check.h"

enum { LEVELS = 32, LATITUDES = 256, LONGITUDES = 512, POINTS = LEVELS * LATITUDES * LONGITUDES };
enum { STEPS_PER_FRAME = 20 };

static const size_t one_record[] = {1, LEVELS, LATITUDES, LONGITUDES};
static float temperature[POINTS];

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* A wave that travels east, with the noise in the low bits that real fields have. */
static void advance(size_t step)
{
    float wave[LONGITUDES];
    for (int x = 0; x < LONGITUDES; x++)
        wave[x] = 6 * sinf(x * 0.037f - step * 0.3f);
    uint32_t noise = step;
    float *point = temperature;
    for (int z = 0; z < LEVELS; z++) {
        for (int y = 0; y < LATITUDES; y++) {
            float warmth = sinf(y * (float)M_PI / LATITUDES);
            for (int x = 0; x < LONGITUDES; x++) {
                noise = noise * 1664525 + 1013904223;
                *point++ = 255 - 2 * z + warmth * (40 + wave[x]) + (noise >> 24) * 4e-5f;
            }
        }
    }
}

static const char *file_of(const char *name, size_t frame)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s_%zu.nc", name, frame);
    return path;
}

static void save(const char *path)
{
    int ncid, dims[4], varid;
    NC(nc_create(path, NC_NETCDF4, &ncid));
    NC(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    NC(nc_def_dim(ncid, "lev", LEVELS, &dims[1]));
    NC(nc_def_dim(ncid, "lat", LATITUDES, &dims[2]));
    NC(nc_def_dim(ncid, "lon", LONGITUDES, &dims[3]));
    NC(nc_def_var(ncid, "ta", NC_FLOAT, 4, dims, &varid));
    NC(nc_def_var_chunking(ncid, varid, NC_CHUNKED, (size_t[]){1, 2, LATITUDES, LONGITUDES}));
    NC(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    NC(nc_put_att_text(ncid, varid, "units", 1, "K"));
    NC(nc_put_vara_float(ncid, varid, (size_t[]){0, 0, 0, 0}, one_record, temperature));
    NC(nc_close(ncid));
}

static void run(const char *name, size_t frames)
{
    double begin = seconds();
    double saving = 0;
    for (size_t step = 0; step < frames * STEPS_PER_FRAME; step++) {
        advance(step);
        if (step % STEPS_PER_FRAME == 0) {
            saving -= seconds();
            save(file_of(name, step / STEPS_PER_FRAME));
            saving += seconds();
        }
    }
    printf("  %.2f s, %.2f s of it in netCDF calls\n", seconds() - begin, saving);
}

static void verify(const char *name, size_t frames)
{
    static float stored[POINTS];
    double file_bytes = 0;
    for (size_t frame = 0; frame < frames; frame++) {
        const char *path = file_of(name, frame);
        int ncid, varid;
        NC(nc_open(path, NC_NOWRITE, &ncid));
        NC(nc_inq_varid(ncid, "ta", &varid));
        NC(nc_get_vara_float(ncid, varid, (size_t[]){0, 0, 0, 0}, one_record, stored));
        NC(nc_close(ncid));
        advance(frame * STEPS_PER_FRAME);
        struct stat file;
        if (memcmp(stored, temperature, sizeof stored) != 0 || stat(path, &file) != 0)
            die(path, "it differs from what the model computed");
        file_bytes += file.st_size;
    }
    printf("  %s: all %zu values are right, %.0f MB stored as %.1f MB\n", name, frames * POINTS,
           frames * sizeof stored / 1e6, file_bytes / 1e6);
}

int main(int argc, char **argv)
{
    long frames = argc == 4 ? atol(argv[3]) : argc == 3 ? 8 : 0;
    if (frames > 0 && strcmp(argv[1], "write") == 0)
        run(argv[2], frames);
    else if (frames > 0 && strcmp(argv[1], "verify") == 0)
        verify(argv[2], frames);
    else
        die("usage", "model write|verify NAME [FRAMES]");
    return 0;
}
