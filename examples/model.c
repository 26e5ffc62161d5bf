/* A toy model that writes compressed temperature records on an unlimited dimension. It is plain
 * netCDF and knows nothing of ncgds: `ncgds run` makes it faster as it is.
 *
 *     cc -O2 model.c -o model -lnetcdf -lm
 *     ncgds run ./model write out.nc [RECORDS]
 *     ./model verify out.nc [RECORDS]
 */
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "check.h"

enum { LEVELS = 32, LATITUDES = 256, LONGITUDES = 512, POINTS = LEVELS * LATITUDES * LONGITUDES };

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

static void write_records(const char *path, size_t records)
{
    double begin = seconds();
    double computing = 0;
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
    for (size_t step = 0; step < records; step++) {
        computing -= seconds();
        advance(step);
        computing += seconds();
        NC(nc_put_vara_float(ncid, varid, (size_t[]){step, 0, 0, 0}, one_record, temperature));
    }
    NC(nc_close(ncid));

    double total = seconds() - begin;
    struct stat file;
    if (stat(path, &file) != 0)
        die(path, "the file is missing");
    printf("  %.2f s, %.2f s of it in netCDF calls: %.0f MB written as %.1f MB\n", total,
           total - computing, records * sizeof temperature / 1e6, file.st_size / 1e6);
}

static void verify_records(const char *path, size_t records)
{
    static float stored[POINTS];
    int ncid, varid;
    NC(nc_open(path, NC_NOWRITE, &ncid));
    NC(nc_inq_varid(ncid, "ta", &varid));
    for (size_t step = 0; step < records; step++) {
        advance(step);
        NC(nc_get_vara_float(ncid, varid, (size_t[]){step, 0, 0, 0}, one_record, stored));
        if (memcmp(stored, temperature, sizeof stored) != 0)
            die(path, "a record differs from what the model computed");
    }
    NC(nc_close(ncid));
    printf("  %s: all %zu values are right\n", path, records * POINTS);
}

int main(int argc, char **argv)
{
    long records = argc == 4 ? atol(argv[3]) : argc == 3 ? 8 : 0;
    if (records > 0 && strcmp(argv[1], "write") == 0)
        write_records(argv[2], records);
    else if (records > 0 && strcmp(argv[1], "verify") == 0)
        verify_records(argv[2], records);
    else
        die("usage", "model write|verify FILE [RECORDS]");
    return 0;
}
