/* deflate_size FOLDER: on each real file in it, the GPU's deflate stores at most a tenth more than
 * stock's deflate 1. Only chunks are counted, since metadata would blur the difference. */
#include "support.h"

#include <glob.h>
#include <hdf5.h>

/* Closes the object. */
static long long compressed_bytes(hid_t object)
{
    long long bytes = 0;
    H5G_info_t group = {0};
    if (H5Iget_type(object) == H5I_DATASET) {
        hid_t settings = H5Dget_create_plist(object);
        bytes = H5Pget_nfilters(settings) > 0 ? H5Dget_storage_size(object) : 0;
        H5Pclose(settings);
    } else if (H5Iget_type(object) == H5I_GROUP) {
        CHECK(H5Gget_info(object, &group) >= 0);
    }
    for (hsize_t i = 0; i < group.nlinks; i++)
        bytes += compressed_bytes(H5Oopen_by_idx(object, ".", H5_INDEX_NAME, H5_ITER_INC, i, 0));
    CHECK(H5Oclose(object) >= 0);
    return bytes;
}

static long long compressed_bytes_in(const char *path)
{
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    long long bytes = compressed_bytes(H5Oopen(file, "/", H5P_DEFAULT));
    CHECK(H5Fclose(file) >= 0);
    return bytes;
}

int main(int argc, char **argv)
{
    glob_t files;
    CHECK_EQ(argc, 2);
    CHECK_EQ(glob(text("%s/*.nc", argv[1]), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *file = files.gl_pathv[i], *ours = text("gpu-%zu.nc", i);
        const char *compress[] = {"nccopy", "-4", "-d1", "-s", file, "stock.nc", NULL};
        CHECK_EQ(run_command(STOCK, compress), 0);
        CHECK_EQ(run_command(SHIM, (const char *[]){"device_copy", "stock.nc", ours, NULL}), 0);
        const char *compare[] = {"same_files", "--values", file, ours, NULL};
        CHECK_EQ(run_command(STOCK, compare), 0);
        CHECK(report_bytes(ours, NULL, "written", "cufile") >
              100 * report_bytes(ours, NULL, "written", "staged"));

        long long stock = compressed_bytes_in("stock.nc"), gpu = compressed_bytes_in(ours);
        printf("%s: stock %lld, GPU %lld, %+.1f%%\n", basename(file), stock, gpu,
               100.0 * (gpu - stock) / stock);
        CHECK(stock > 0 && 10 * gpu <= 11 * stock);
    }
    return 0;
}
