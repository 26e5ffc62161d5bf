/* dump_chunks FILE FOLDER writes the chunks of each numeric variable, unfiltered and one after the
 * other, to FOLDER/VARIABLE.SIZE.CHUNK_BYTES. A variable that is not chunked gets the chunks that
 * libnetcdf would give it for compression. Edge chunks are padded with zeros. */
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_DIMS 16

static void check(int status) {
    if (status != NC_NOERR) {
        fprintf(stderr, "dump_chunks: %s\n", nc_strerror(status));
        exit(1);
    }
}

static void default_chunks(nc_type type, int rank, const size_t *shape, size_t *chunk) {
    int ncid, varid, dimids[MOST_DIMS];
    check(nc_create("chunking.nc", NC_NETCDF4 | NC_DISKLESS, &ncid));
    for (int d = 0; d < rank; d++) {
        const char name[] = {(char)('a' + d), 0};
        check(nc_def_dim(ncid, name, shape[d], &dimids[d]));
    }
    check(nc_def_var(ncid, "values", type, rank, dimids, &varid));
    check(nc_def_var_deflate(ncid, varid, 0, 1, 1));
    check(nc_inq_var_chunking(ncid, varid, NULL, chunk));
    check(nc_close(ncid));
}

static void dump_variable(int ncid, int varid, const char *folder) {
    char name[NC_MAX_NAME + 1], path[4096];
    int rank, storage, dimids[NC_MAX_VAR_DIMS];
    nc_type type;
    size_t size, values = 1, shape[MOST_DIMS], chunk[MOST_DIMS];
    check(nc_inq_var(ncid, varid, name, &type, &rank, dimids, NULL));
    if (rank == 0 || rank > MOST_DIMS || type >= NC_STRING) {
        return;
    }
    for (int d = 0; d < rank; d++) {
        check(nc_inq_dimlen(ncid, dimids[d], &shape[d]));
        if (shape[d] == 0) {
            return;
        }
    }
    check(nc_inq_type(ncid, type, NULL, &size));
    check(nc_inq_var_chunking(ncid, varid, &storage, chunk));
    if (storage != NC_CHUNKED) {
        default_chunks(type, rank, shape, chunk);
    }
    size_t start[MOST_DIMS] = {0}, count[MOST_DIMS];
    ptrdiff_t imap[MOST_DIMS];
    for (int d = rank - 1; d >= 0; d--) {
        imap[d] = (ptrdiff_t)values;
        values *= chunk[d];
    }

    const int group = ncid & 0xffff;
    snprintf(path, sizeof path, "%s/%s-%d.%zu.%zu", folder, name, group, size, values * size);
    FILE *out = fopen(path, "wb");
    check(out ? NC_NOERR : NC_EIO);
    for (int moved = 0; moved >= 0;) {
        for (int d = 0; d < rank; d++) {
            count[d] = shape[d] - start[d] < chunk[d] ? shape[d] - start[d] : chunk[d];
        }
        void *bytes = calloc(values, size);
        check(nc_get_varm(ncid, varid, start, count, NULL, imap, bytes));
        check(fwrite(bytes, size, values, out) == values ? NC_NOERR : NC_EIO);
        free(bytes);
        moved = rank - 1;
        while (moved >= 0 && (start[moved] += chunk[moved]) >= shape[moved]) {
            start[moved--] = 0;
        }
    }
    check(fclose(out) == 0 ? NC_NOERR : NC_EIO);
}

static void dump_group(int ncid, const char *folder) {
    int variables, groups;
    check(nc_inq_nvars(ncid, &variables));
    for (int varid = 0; varid < variables; varid++) {
        dump_variable(ncid, varid, folder);
    }
    check(nc_inq_grps(ncid, &groups, NULL));
    int children[groups + 1];
    check(nc_inq_grps(ncid, NULL, children));
    for (int i = 0; i < groups; i++) {
        dump_group(children[i], folder);
    }
}

int main(int argc, char **argv) {
    int ncid;
    check(argc == 3 ? nc_open(argv[1], NC_NOWRITE, &ncid) : NC_EINVAL);
    dump_group(ncid, argv[2]);
    check(nc_close(ncid));
    return 0;
}
