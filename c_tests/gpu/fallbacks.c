/* Without cuFile or without device memory the data still arrives, and the report says how. */
#include "field.h"

/* Its records take several of the pinned buffers' pieces, and part of another. */
static const struct field plain = {.records = 2, .rows = 1000, .columns = 900};
static const struct field packed = {.records = 3, .rows = 200, .columns = 190,
                                    .chunks = {2, 99, 99}, .doubles = true, .compressed = true};

static void is_staged_because(const char *words)
{
    use_device(0);
    for (int i = 0; i < 2; i++) {
        struct field field = i ? packed : plain;
        const char *path = text("%d.nc", i);
        field_round_trip(path, field, field_on_device(field));
        CHECK_ROUTE(path, field, "written", "staged");
        CHECK_ROUTE(path, field, "read", "staged");
        CHECK(report_has_note(path, "/ta", words));
    }
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_WRITTEN) + counted(SIMGPU_CUFILE_BYTES_READ), 0);
}

TEST(cufile_is_not_even_loaded_when_it_is_turned_off)
{
    setenv("NCGDS_CUFILE", "off", 1);
    is_staged_because("NCGDS_CUFILE");
    CHECK(!dlopen("libcufile.so.0", RTLD_LAZY | RTLD_NOLOAD));
}

TEST(cufile_does_not_start)
{
    setenv("SIMGPU_CUFILE", "broken", 1);
    is_staged_because("cuFileDriverOpen");
}

TEST(cufile_is_not_started_where_it_would_hang)
{
    setenv("SIMGPU_PROC_MODULES", "0", 1);
    is_staged_because("/proc/modules");
}

TEST(cufile_refuses_the_file)
{
    setenv("SIMGPU_FAIL", "cuFileHandleRegister:1+=5027", 1);
    is_staged_because("/run/udev");
}

TEST(no_pinned_memory_is_left_either)
{
    setenv("NCGDS_CUFILE", "off", 1);
    setenv("SIMGPU_FAIL", "cuMemHostAlloc:1+=2", 1);
    use_device(0);
    field_round_trip("a.nc", plain, field_on_device(plain));
    CHECK(counted(SIMGPU_FAULTS_INJECTED) > 0);
}

/* The loader reads its path at start-up, so this runs in a new process. */
STEP(without_the_library)
{
    is_staged_because("libcufile.so.0");
}

TEST(there_is_no_libcufile)
{
    write_file("libcufile.so.0", "", 0);
    setenv("LD_LIBRARY_PATH", text(".:%s", getenv("LD_LIBRARY_PATH")), 1);
    WITH_SHIM(without_the_library, "");
}

static void has_no_dma_with(const char *setting, const char *value, const char *words)
{
    setenv(setting, value, 1);
    use_device(0);
    field_round_trip("a.nc", plain, field_on_device(plain));
    CHECK_ROUTE("a.nc", plain, "written", "cufile");
    CHECK(report_has_note("a.nc", "/ta", "compatibility mode"));
    CHECK(report_has_note("a.nc", "/ta", words));
}

TEST(there_is_no_kernel_module_for_dma)
{
    has_no_dma_with("SIMGPU_CUFILE", "compatibility", "nvidia-fs");
}

TEST(the_gpu_has_no_dma)
{
    has_no_dma_with("SIMGPU_RDMA", "0", "RDMA");
}

TEST(the_file_system_has_no_dma)
{
    const char *overlayfs = "0x794c7630";
    has_no_dma_with("SIMGPU_FILE_SYSTEM", overlayfs, "file system");
}

TEST(a_required_cufile_is_used)
{
    setenv("NCGDS_CUFILE", "require", 1);
    use_device(0);
    field_round_trip("a.nc", plain, field_on_device(plain));
    CHECK_ROUTE("a.nc", plain, "written", "cufile");
    CHECK(!report_has_note("a.nc", "/ta", ""));
    CHECK(!getenv("CUFILE_LOGFILE_PATH"));
}

TEST(a_required_cufile_that_is_missing_fails_device_calls_only)
{
    setenv("NCGDS_CUFILE", "require", 1);
    setenv("SIMGPU_CUFILE", "broken", 1);
    use_device(0);
    void *buffer = field_on_device(plain);
    int ncid = field_create("a.nc", plain);
    capture_stderr();
    RETURNS(field_put(ncid, plain, buffer), NC_EIO);
    CHECK(strstr(captured_stderr(), "NCGDS_CUFILE"));
    OK(field_put(ncid, plain, field_values(plain)));
    RETURNS(field_get(ncid, plain, buffer), NC_EIO);
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", plain);
}

TEST(a_full_gpu_means_staging)
{
    use_device(0);
    void *buffer = field_on_device(packed);
    simgpu()->set("MEMORY", text("%lld", counted(SIMGPU_DEVICE_BYTES)));
    field_round_trip("a.nc", packed, buffer);
    CHECK_ROUTE("a.nc", packed, "written", "staged");
    CHECK(report_has_note("a.nc", "/ta", "memory"));
}

TEST(the_gpu_may_fill_up_at_any_point)
{
    use_device(0);
    void *buffer = field_on_device(packed);
    for (long long room = 256 << 10; room <= 16 << 20; room *= 2) {
        simgpu()->set("MEMORY", text("%lld", (long long)field_bytes(packed) + room));
        field_round_trip("a.nc", packed, buffer);
    }
    CHECK(report_bytes("a.nc", "/ta", "written", "staged") > 0);
    CHECK(report_bytes("a.nc", "/ta", "written", "cufile") > 0);
}

TEST(a_gpu_too_old_for_the_kernels_means_staging)
{
    setenv("SIMGPU_CAPABILITY", "60", 1);
    use_device(0);
    field_round_trip("a.nc", packed, field_on_device(packed));
    CHECK_ROUTE("a.nc", packed, "written", "staged");
    CHECK_EQ(counted(SIMGPU_LAUNCHES), 0);
}

TEST(kernels_that_fail_their_self_check_are_not_used)
{
    setenv("SIMGPU_SKIP_KERNEL", "*", 1);
    use_device(0);
    capture_stderr();
    field_round_trip("a.nc", packed, field_on_device(packed));
    CHECK(strstr(captured_stderr(), "self-check"));
    CHECK_ROUTE("a.nc", packed, "written", "staged");
}

TEST(device_scratch_stays_within_the_budget)
{
    struct field field = {.records = 16, .rows = 1000, .columns = 1000, .chunks = {8, 250, 250}};
    setenv("NCGDS_MEMORY", "16M", 1);
    use_device(0);
    field_round_trip("a.nc", field, field_on_device(field));
    CHECK((size_t)counted(SIMGPU_PEAK_DEVICE_BYTES) <= field_bytes(field) + 20 * MIB);
}

/* libnetcdf gets these right, but not the same calls without their maps. */
TEST(a_staged_get_with_a_map_has_the_last_records_and_then_fill)
{
    use_device(0);
    for (int time = 0; time < 2; time++) {
        int ncid, dims[2], longer, shorter;
        size_t count[2] = {2, 2}, index[2] = {0, 0};
        ptrdiff_t stride[2] = {1, 1}, map[2] = {1, 1};
        OK(nc_create("a.nc", NC_NETCDF4, &ncid));
        OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[time]));
        OK(nc_def_dim(ncid, "x", 2, &dims[1 - time]));
        OK(nc_def_var(ncid, "longer", NC_FLOAT, 2, dims, &longer));
        OK(nc_def_var(ncid, "shorter", NC_FLOAT, 2, dims, &shorter));
        count[time] = 4;
        OK(nc_put_vara_float(ncid, shorter, SIZES(0, 0), count, (float[]){1, 2, 3, 4, 5, 6, 7, 8}));
        index[time] = 9;
        OK(nc_put_var1_float(ncid, longer, index, &(float){0}));

        float expected[6], found[6], *buffer = device_new(sizeof found);
        count[time] = 3, stride[time] = time ? 1 : 3, index[time] = time ? 2 : 0, map[1 - time] = 3;
        OK(nc_get_varm_float(ncid, shorter, index, count, stride, map, expected));
        CHECK(expected[1] != NC_FILL_FLOAT && expected[2] == NC_FILL_FLOAT);
        OK(nc_get_varm_float(ncid, shorter, index, count, stride, map, buffer));
        CU(cuMemcpyDtoH(found, (CUdeviceptr)buffer, sizeof found));
        CHECK_BYTES(found, expected, sizeof found);
        OK(nc_close(ncid));
        CHECK(report_bytes("a.nc", "/shorter", "read", "staged") > 0);
    }
}
