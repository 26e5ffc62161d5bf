/* What the tests of bad input share. */
#include "support.h"

enum { WIDTH = 3000, RECORD_BYTES = WIDTH * sizeof(float) };

/* Runs `misuse` between two good records, on each kind of file. */
static void on_every_route(void (*misuse)(int ncid, int varid, float *record))
{
    const struct {
        int mode, deflate;
    } routes[] = {{GDS, 0}, {GDS, 1}, {NC_NETCDF4, 0}, {NC_64BIT_OFFSET, 0}};
    /* Only device memory concerns us on the routes that are stock's. */
    for (size_t i = 0; i < (on_device() ? LENGTH(routes) : 2); i++) {
        struct layout layout = {WIDTH, .deflate = routes[i].deflate};
        struct series series = series_create("a.nc", routes[i].mode, layout);
        float *record = buffer_from((float[WIDTH]){0}, RECORD_BYTES);
        OK(series_put(series, 0));
        misuse(series.ncid, series.varid, record);
        OK(series_put(series, 1));
        OK(nc_close(series.ncid));
        buffer_free(record);
        CHECK(stock_reads_series("a.nc", 2));
    }
}
