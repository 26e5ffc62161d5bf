/* The library is built without HDF5's headers. This holds what it assumes in src/native and
 * src/driver against the headers of each stack, so most of it is checked by compiling.
 * tests/hdf5_signatures.rs reads the IS lines of the functions that not every HDF5 has. */
#include "support.h"

#include <hdf5.h>
#include <hdf5_hl.h>
#if H5_VERSION_GE(1, 14, 0)
#include <H5FDdevelop.h>
#endif

#define HOLDS(condition) _Static_assert(condition, #condition)
#define AT(field, offset) HOLDS(offsetof(H5FD_class_t, field) == (offset))
#define IS(function, result, ...) \
    HOLDS(__builtin_types_compatible_p(__typeof__(function), result(__VA_ARGS__)))

HOLDS(sizeof(hid_t) == 8 && sizeof(hsize_t) == 8 && sizeof(haddr_t) == 8 && sizeof(herr_t) == 4);
HOLDS(sizeof(H5D_layout_t) == 4 && sizeof(H5FD_mem_t) == 4 && sizeof(H5FD_t) == 80);
HOLDS(offsetof(H5FD_t, cls) == 8 && offsetof(H5FD_t, access_flags) == 24);
HOLDS(offsetof(H5FD_t, feature_flags) == 32);
HOLDS(offsetof(H5E_error2_t, func_name) == 32);

#if H5_VERSION_GE(1, 14, 0)
enum { HEAD = 8, TAIL = 256 };
HOLDS(sizeof(H5FD_class_t) == 336 && H5FD_CLASS_VERSION == 1 && H5PL_TYPE_VFD == 2);
HOLDS(offsetof(H5O_info2_t, token) == 8 && sizeof(H5O_info2_t) <= 512);
AT(value, 4);
AT(del, 288);
AT(fl_map, 304);
IS(H5Pset_driver_by_name, herr_t, hid_t, const char *, const char *);
IS(H5Oget_info3, herr_t, hid_t, H5O_info2_t *, unsigned);
IS(H5Pencode2, herr_t, hid_t, void *, size_t *, hid_t);
IS(H5atclose, herr_t, void (*)(void *), void *);
#else
enum { HEAD = 0, TAIL = 216 };
HOLDS(sizeof(H5FD_class_t) == 280);
HOLDS(offsetof(H5O_info_t, addr) == 8 && sizeof(H5O_info_t) <= 512);
AT(fl_map, 248);
IS(H5Oget_info2, herr_t, hid_t, H5O_info_t *, unsigned);
#endif
#ifdef H5_HAVE_PARALLEL
HOLDS(sizeof(H5FD_mpio_xfer_t) == 4);
IS(H5Pget_dxpl_mpio, herr_t, hid_t, H5FD_mpio_xfer_t *);
#endif
AT(name, HEAD);
AT(terminate, HEAD + 24);
AT(open, HEAD + 112);
AT(cmp, HEAD + 128);
AT(query, HEAD + 136);
AT(get_eoa, HEAD + 168);
AT(get_handle, HEAD + 192);
AT(write, HEAD + 208);
AT(flush, TAIL);
AT(unlock, TAIL + 24);

HOLDS(H5D_CONTIGUOUS == 1 && H5D_CHUNKED == 2 && H5T_ORDER_LE == 0 && H5T_ORDER_BE == 1);
HOLDS(H5D_FILL_TIME_NEVER == 1 && H5D_FILL_VALUE_UNDEFINED == 0 && H5S_SELECT_SET == 0);
HOLDS(H5Z_FILTER_DEFLATE == 1 && H5Z_FILTER_SHUFFLE == 2 && H5Z_FILTER_FLETCHER32 == 3);
HOLDS(H5FD_MEM_SUPER == 1 && H5FD_MEM_DRAW == 3 && H5FD_MEM_NTYPES == 7 && H5F_CLOSE_WEAK == 1);
HOLDS(H5FD_MEM_OHDR == 6 && H5D_VIRTUAL == 3);
HOLDS(H5F_SCOPE_LOCAL == 0 && H5E_WALK_UPWARD == 0 && H5O_INFO_BASIC == 1);
HOLDS(H5FD_FEAT_AGGREGATE_METADATA == 0x1 && H5FD_FEAT_ACCUMULATE_METADATA == 0x6);
HOLDS(H5FD_FEAT_AGGREGATE_SMALLDATA == 0x10 && H5FD_FEAT_POSIX_COMPAT_HANDLE == 0x80);
HOLDS(H5FD_FEAT_DEFAULT_VFD_COMPATIBLE == 0x8000 && H5FD_FEAT_DATA_SIEVE == 0x8);

IS(H5Fcreate, hid_t, const char *, unsigned, hid_t, hid_t);
IS(H5Fopen, hid_t, const char *, unsigned, hid_t);
IS(H5Fclose, herr_t, hid_t);
IS(H5FDopen, H5FD_t *, const char *, unsigned, hid_t, haddr_t);
IS(H5Dset_extent, herr_t, hid_t, const hsize_t *);
IS(H5DSdetach_scale, herr_t, hid_t, hid_t, unsigned);
IS(H5Gunlink, herr_t, hid_t, const char *);
IS(H5Oopen, hid_t, hid_t, const char *, hid_t);
IS(H5Iinc_ref, int, hid_t);
IS(H5Dget_storage_size, hsize_t, hid_t);
IS(H5Sget_simple_extent_npoints, hssize_t, hid_t);
IS(H5Fflush, herr_t, hid_t, H5F_scope_t);
IS(H5Fget_vfd_handle, herr_t, hid_t, hid_t, void **);
IS(H5Dwrite, herr_t, hid_t, hid_t, hid_t, hid_t, hid_t, const void *);
IS(H5Dread, herr_t, hid_t, hid_t, hid_t, hid_t, hid_t, void *);
IS(H5Dwrite_chunk, herr_t, hid_t, hid_t, uint32_t, const hsize_t *, size_t, const void *);
#if H5_VERSION_GE(2, 0, 0)
IS(H5Dread_chunk2, herr_t, hid_t, hid_t, const hsize_t *, uint32_t *, void *, size_t *);
#else
IS(H5Dread_chunk, herr_t, hid_t, hid_t, const hsize_t *, uint32_t *, void *);
#endif
IS(H5Dget_chunk_storage_size, herr_t, hid_t, const hsize_t *, hsize_t *);
IS(H5Dget_offset, haddr_t, hid_t);
IS(H5Eclear2, herr_t, hid_t);
IS(H5Eget_auto2, herr_t, hid_t, H5E_auto2_t *, void **);
IS(H5Ewalk2, herr_t, hid_t, H5E_direction_t, H5E_walk2_t, void *);
IS(H5Pget_alignment, herr_t, hid_t, hsize_t *, hsize_t *);
IS(H5Pget_chunk, int, hid_t, int, hsize_t *);
IS(H5Dget_access_plist, hid_t, hid_t);
IS(H5Pget_chunk_cache, herr_t, hid_t, size_t *, size_t *, double *);
IS(H5Pget_chunk_opts, herr_t, hid_t, unsigned *);
IS(H5Pget_filter2, H5Z_filter_t, hid_t, unsigned, unsigned *, size_t *, unsigned *, size_t, char *,
   unsigned *);
IS(H5Pget_fill_value, herr_t, hid_t, hid_t, void *);
IS(H5Sget_simple_extent_dims, int, hid_t, hsize_t *, hsize_t *);
IS(H5Sselect_elements, herr_t, hid_t, H5S_seloper_t, size_t, const hsize_t *);
IS(H5Tget_size, size_t, hid_t);
IS(H5Tunregister, herr_t, H5T_pers_t, const char *, hid_t, hid_t, H5T_conv_t);

TEST(the_access_flags_are_those_that_the_driver_maps)
{
    CHECK_EQ(H5F_ACC_RDWR, 0x1);
    CHECK_EQ(H5F_ACC_TRUNC, 0x2);
    CHECK_EQ(H5F_ACC_EXCL, 0x4);
    CHECK_EQ(H5F_ACC_CREAT, 0x10);
}
