#ifndef NETCDF_GDS_H
#define NETCDF_GDS_H
#define NC_HDF5GDS 8388608
int ncgds_set_stream(void *stream);
int ncgds_clear_stream(void);
const char *ncgds_version(void);
#endif
