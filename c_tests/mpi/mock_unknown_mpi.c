/* Preloaded after the shim, this makes the real MPI under it pass for HPE's MPT. It ends the process
 * if the shim hands it a communicator that did not come from HDF5 or from MPI itself.
 *
 * It includes no mpi.h and links no MPI, so it shows none of the real one's symbols. A handle of
 * either real MPI travels in one register, and its low 32 bits tell it apart. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define CHECK_HANDLE(comm) check_handle(__func__, comm, __builtin_return_address(0))

typedef uintptr_t Handle, Comm;

const int mock_mpi_is_loaded = 1;

static uint32_t given[64];
static size_t given_count;

static int is_shim(const void *caller)
{
    Dl_info object;
    return dladdr(caller, &object) && strstr(object.dli_fname, "libncgds.so");
}

static void check_handle(const char *function, Comm comm, const void *caller)
{
    for (size_t i = 0; i < given_count; i++)
        if (given[i] == (uint32_t)comm)
            return;
    if (is_shim(caller)) {
        fprintf(stderr, "%s was handed the guessed handle %#lx\n", function, (unsigned long)comm);
        _Exit(1);
    }
}

int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "HPE MPT 2.23  08/26/20 02:54:49-root");
    return 0;
}

int MPI_Get_library_version(char *version, int *length)
{
    return PMPI_Get_library_version(version, length);
}

int PMPI_Comm_set_attr(Comm comm, int key, void *value)
{
    CHECK_HANDLE(comm);
    return REAL(PMPI_Comm_set_attr)(comm, key, value);
}

int MPI_Comm_rank(Comm comm, int *rank)
{
    CHECK_HANDLE(comm);
    return REAL(MPI_Comm_rank)(comm, rank);
}

int MPI_Allreduce(const void *mine, void *all, int count, Handle type, Handle how, Comm comm)
{
    CHECK_HANDLE(comm);
    return REAL(MPI_Allreduce)(mine, all, count, type, how, comm);
}

static int note_given(int status, const void *comm)
{
    if (given_count == sizeof given / sizeof *given)
        abort();
    given[given_count++] = *(const uint32_t *)comm;
    return status;
}

/* HDF5 keeps such a copy for each file. */
int MPI_Comm_dup(Comm comm, void *copy)
{
    CHECK_HANDLE(comm);
    return note_given(REAL(MPI_Comm_dup)(comm, copy), copy);
}

/* The shim splits the communicator that the program passes to an open. */
int MPI_Comm_split(Comm comm, int colour, int key, void *part)
{
    return note_given(REAL(MPI_Comm_split)(comm, colour, key, part), part);
}
