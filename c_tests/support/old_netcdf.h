/* Lets the tests compile against netCDF 4.7.4, which has no quantizing, zstd or bzip2. A test that
 * draws one of those at random then gets a plain variable, under stock and the shim alike. */
#ifndef OLD_NETCDF_H
#define OLD_NETCDF_H

#include <netcdf.h>
#include <netcdf_meta.h>

#if NC_VERSION_MAJOR == 4 && NC_VERSION_MINOR < 8
#include <netcdf_filter.h>

enum { NC_QUANTIZE_BITGROOM = 1, NC_QUANTIZE_GRANULARBR, NC_QUANTIZE_BITROUND };
#define H5Z_FILTER_BZIP2 307
#define H5Z_FILTER_ZSTD 32015

#define nc_def_var_quantize(ncid, varid, mode, digits) ((void)(ncid), NC_NOERR)
#define nc_inq_filter_avail(ncid, id) NC_ENOTBUILT
#define nc_def_var_bzip2(ncid, varid, level) NC_ENOTBUILT
#define nc_def_var_zstandard(ncid, varid, level) NC_ENOTBUILT
#define nc_inq_var_filter_ids nc_inq_var_filterids
#endif

#endif
