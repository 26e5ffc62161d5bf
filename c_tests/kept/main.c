/* Runs the scenarios that are named, or all. They share one wait for their files to settle. */
#include "kept.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *const FOLDERS[] = {[STOCK] = "stock", [SHIM] = "ours"};

static void write_plain(const char *path)
{
    hid_t file = create_file(path);
    add_dataset(file, "v", "compressed", 100);
    H5_OK(H5Fclose(file));
}

STEP(write_originals)
{
    write_sample("a.nc", 1);
    write_sample("b.nc", 2);
    write_plain("plain.nc");
    write_plain("target.nc");

    hid_t file = create_file("linked.nc");
    H5_OK(H5Lcreate_external("target.nc", "v", file, "v", H5P_DEFAULT, H5P_DEFAULT));
    H5_OK(H5Fclose(file));

    file = create_file("virtual.nc");
    hid_t properties = stored_as("contiguous"), space = create_space(SIZE, SIZE);
    H5_OK(H5Pset_virtual(properties, space, "target.nc", "v", space));
    H5_OK(H5Dclose(create_dataset(file, "v", space, properties)));
    H5_OK(H5Fclose(file));

    register_negate();
    file = create_file("filtered.nc");
    properties = stored_as("chunked");
    H5_OK(H5Pset_filter(properties, NEGATE, H5Z_FLAG_MANDATORY, 0, NULL));
    hid_t dataset = create_dataset(file, "v", create_space(SIZE, SIZE), properties);
    write_dataset(dataset, 100);
    H5_OK(H5Dclose(dataset));
    H5_OK(H5Fclose(file));
}

static void furnish(const char *folder)
{
    const char *originals[] = {"a", "b", "plain", "target", "linked", "virtual", "filtered"};
    CHECK(mkdir(folder, 0755) == 0 && mkdir(text("%s/sub", folder), 0755) == 0);
    for (size_t i = 0; i < LENGTH(originals); i++)
        copy_bytes(text("%s.nc", originals[i]), text("%s/%s.nc", folder, originals[i]));
    for (int i = 0; i < NUMBERED_FILES; i++)
        copy_bytes("a.nc", text("%s/%d.nc", folder, i));
    copy_bytes("b.nc", text("%s/sub/a.nc", folder));
    CHECK_EQ(chmod(text("%s/a.nc", folder), 0600), 0);
    CHECK_EQ(symlink("a.nc", text("%s/soft.nc", folder)), 0);
    CHECK_EQ(link(text("%s/a.nc", folder), text("%s/hard.nc", folder)), 0);
}

static _Noreturn void compare_with_stock(const char *scenario)
{
    CHECK_EQ(chdir(scenario), 0);
    for (enum library library = STOCK; library <= SHIM; library++) {
        CHECK_EQ(chdir(FOLDERS[library]), 0);
        setenv("NCGDS_REPORT", text("%s/report.jsonl", get_current_dir_name()), 1);
        int status = run_step(library, scenario, "");
        if (status != 0)
            FAIL("%s ended with status %d in %s", scenario, status, FOLDERS[library]);
        CHECK_EQ(chdir(".."), 0);
    }
    const char *diff[] = {"diff", "stock/transcript.txt", "ours/transcript.txt", NULL};
    if (run_command(STOCK, diff) != 0)
        FAIL("%s differs between stock (<) and the shim (>)", scenario);
    exit(0);
}

static bool is_selected(const struct entry *entry, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], entry->name) == 0)
            return true;
    return entry->is_test && argc == 1;
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    setenv("NCGDS_VFD", "gds", 1);
    unsetenv("HDF5_USE_FILE_LOCKING");
    WITHOUT_SHIM(write_originals, "");
    const char *scenarios[64];
    size_t count = 0;
    for (const struct entry *entry = entries; entry; entry = entry->next) {
        if (!is_selected(entry, argc, argv))
            continue;
        CHECK(count < LENGTH(scenarios) && mkdir(entry->name, 0755) == 0);
        scenarios[count++] = entry->name;
        for (enum library library = STOCK; library <= SHIM; library++)
            furnish(text("%s/%s", entry->name, FOLDERS[library]));
    }
    CHECK(count > 0);
    let_files_settle();

    /* All at once, since some wait again. */
    pid_t children[count];
    for (size_t i = 0; i < count; i++)
        if ((children[i] = fork()) == 0)
            compare_with_stock(scenarios[i]);
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        int status = wait_for(children[i]);
        printf("%-8s %s\n", status == 0 ? "ok" : "FAILED", scenarios[i]);
        failed += status != 0;
    }
    return failed > 0;
}
