/* An OpenMP program that writes compressed records, and prints which CPUs its main thread and our
 * workers may run on.
 *
 *   openmp_model [--dlopen LIBRARY] [CPUS...]
 *
 * It writes one file, and then one more with NCGDS_CPUS set to each of CPUS. */
#include <dirent.h>
#include <dlfcn.h>
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RECORDS = 16, LENGTH = 1 << 18 };

static void *library;

/* Calls the function of the library that was opened, if there is one and it has that function. */
#define CALL(function, ...)                                                                        \
    do {                                                                                           \
        __typeof__(function) *found = library ? dlsym(library, #function) : NULL;                  \
        int status = (found ? found : function)(__VA_ARGS__);                                      \
        if (status) {                                                                              \
            fprintf(stderr, #function ": %s\n", nc_strerror(status));                              \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

/* Prints `label` and the thread's CPUs, if `name` is null or the thread's. */
static void print_cpus(const char *folder, const char *name, const char *label)
{
    char path[512];
    char line[4096];
    char value[4096];
    snprintf(path, sizeof path, "%s/status", folder);
    FILE *status = fopen(path, "r");
    if (!status)
        return;
    while (fgets(line, sizeof line, status)) {
        if (name && sscanf(line, "Name: %s", value) == 1 && strcmp(value, name))
            break;
        if (sscanf(line, "Cpus_allowed_list: %s", value) == 1)
            printf("%s %s\n", label, value);
    }
    fclose(status);
}

static void print_workers(const char *label)
{
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char folder[300];
        snprintf(folder, sizeof folder, "/proc/self/task/%s", task->d_name);
        if (task->d_name[0] != '.')
            print_cpus(folder, "ncgds", label);
    }
    closedir(tasks);
}

static void write_file(const char *label)
{
    static float values[LENGTH];
    int ncid;
    int dims[2];
    int varid;
    CALL(nc_create, "out.nc", NC_NETCDF4, &ncid);
    CALL(nc_def_dim, ncid, "time", NC_UNLIMITED, &dims[0]);
    CALL(nc_def_dim, ncid, "x", LENGTH, &dims[1]);
    CALL(nc_def_var, ncid, "v", NC_FLOAT, 2, dims, &varid);
    CALL(nc_def_var_deflate, ncid, varid, 1, 1, 1);
    for (size_t record = 0; record < RECORDS; record++) {
#pragma omp parallel for
        for (int i = 0; i < LENGTH; i++)
            values[i] = record + i / 7.0f;
        CALL(nc_put_vara_float, ncid, varid, (size_t[]){record, 0}, (size_t[]){1, LENGTH}, values);
        /* Idle workers soon end, so they are looked at between puts. */
        if (record >= RECORDS / 2)
            print_workers(label);
    }
    CALL(nc_close, ncid);
}

int main(int argc, char **argv)
{
    int next = 1;
    if (argc > 2 && !strcmp(argv[1], "--dlopen")) {
        library = dlopen(argv[2], RTLD_NOW);
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        next = 3;
    }
    write_file("workers");
    for (; next < argc; next++) {
        setenv("NCGDS_CPUS", argv[next], 1);
        write_file("later");
    }
    print_cpus("/proc/thread-self", NULL, "main");
    return 0;
}
