#include "plain_hdf5.h"

static hid_t ordered(hid_t class)
{
    hid_t properties = H5Pcreate(class);
    H5_OK(H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    return properties;
}

hid_t create_file(const char *path)
{
    hid_t properties = ordered(H5P_FILE_CREATE);
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, properties, H5P_DEFAULT);
    H5_OK(file);
    H5Pclose(properties);
    return file;
}

hid_t create_group(hid_t parent, const char *name)
{
    hid_t properties = ordered(H5P_GROUP_CREATE);
    hid_t group = H5Gcreate2(parent, name, H5P_DEFAULT, properties, H5P_DEFAULT);
    H5_OK(group);
    H5Pclose(properties);
    return group;
}

hid_t stored_as(const char *storage)
{
    hid_t properties = H5Pcreate(H5P_DATASET_CREATE);
    if (strcmp(storage, "contiguous") != 0)
        H5_OK(H5Pset_chunk(properties, 1, &(hsize_t){CHUNK}));
    if (strcmp(storage, "compressed") == 0) {
        H5_OK(H5Pset_shuffle(properties));
        H5_OK(H5Pset_deflate(properties, 1));
    }
    return properties;
}

hid_t create_space(hsize_t size, hsize_t most)
{
    return H5Screate_simple(1, &size, &most);
}

hid_t create_dataset(hid_t parent, const char *name, hid_t space, hid_t properties)
{
    hid_t dataset =
        H5Dcreate2(parent, name, H5T_NATIVE_FLOAT, space, H5P_DEFAULT, properties, H5P_DEFAULT);
    H5_OK(dataset);
    H5Sclose(space);
    H5Pclose(properties);
    return dataset;
}

void write_dataset(hid_t dataset, float first)
{
    float values[SIZE];
    for (int i = 0; i < SIZE; i++)
        values[i] = first + i;
    H5_OK(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
}

void add_dataset(hid_t parent, const char *name, const char *storage, float first)
{
    hid_t dataset = create_dataset(parent, name, create_space(SIZE, SIZE), stored_as(storage));
    write_dataset(dataset, first);
    H5_OK(H5Dclose(dataset));
}
