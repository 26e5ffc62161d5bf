/* Where a file that NCGDS_COMPRESS has made netCDF-4 still differs from the classic file that the
 * program asked for. Each is a switch: the sequences steer clear of it, or overlook it, under that
 * setting alone. NCGDS_TEST_STRICT=NAME,... or `all` turns switches off, to show the difference or
 * that it has gone. */
#ifndef DIFFERENCES_H
#define DIFFERENCES_H

#include <stdbool.h>

#define DIFFERENCES(X)                                                                             \
    /* A value that is out of range becomes a C cast of it. The classic code gives the fill value  \
     * instead, or nothing, in some versions. */                                                   \
    X(VALUES_OUT_OF_RANGE)                                                                         \
    /* An infinite float that is put into a double variable gives no NC_ERANGE. */                 \
    X(INFINITE_FLOAT_TO_DOUBLE)                                                                    \
    /* A float of exactly 2^32 gives no NC_ERANGE as an unsigned int. */                           \
    X(FLOAT_AT_LIMIT_OF_UINT)                                                                      \
    /* nc_inq_var_fill does not follow nc_set_fill, and remembers NC_NOFILL in the next open. */   \
    X(INQUIRED_FILL_MODE)                                                                          \
    /* nc_inq_var_fill does not follow a _FillValue that is changed after nc_enddef. */            \
    X(INQUIRED_FILL_VALUE)                                                                         \
    /* A _FillValue of another type or length fails no put. */                                     \
    X(WRONG_FILL_VALUE_FAILS_NO_PUT)                                                               \
    /* A stride that leaves the variable moves nothing, where classic moves the values inside. */  \
    X(STRIDE_PAST_THE_END)                                                                         \
    /* A bad start or count can give NC_EINVALCOORDS for NC_EEDGE, or the reverse. */              \
    X(STATUS_OF_BAD_INDEX)                                                                         \
    /* A start, count or stride of 2^31 or more gives another error. */                            \
    X(STATUS_OF_ABSURD_INDEX)                                                                      \
    /* A put to a read-only file does not give NC_EPERM. */                                        \
    X(PUT_TO_READ_ONLY_FILE)                                                                       \
    /* In place of CDF-5, a call in the wrong mode changes the mode and succeeds. */               \
    X(CDF5_CHANGES_MODE_BY_ITSELF)                                                                 \
    /* In define mode, a strided call of no values is refused like any other. */                   \
    X(EMPTY_CALL_IN_DEFINE_MODE)                                                                   \
    /* A call of no values succeeds, though it would leave the variable in another dimension. */   \
    X(EMPTY_CALL_PAST_THE_END)                                                                     \
    /* In define mode, a call with a bad id or type gives the error for that. */                   \
    X(BAD_CALL_IN_DEFINE_MODE)                                                                     \
    /* In data mode, a name that has been shortened cannot grow back to its old length. */         \
    X(SHORTENED_NAME_LOSES_ITS_ROOM)                                                               \
    /* In data mode, a dimension can be given a longer name. */                                    \
    X(LONGER_DIMENSION_NAME)                                                                       \
    /* An attribute that is replaced or renamed can move to the end of the list. */                \
    X(ATTRIBUTE_ORDER)                                                                             \
    /* nc_abort in define mode keeps the records and attributes since the last sync. */            \
    X(ABORT_KEEPS_UNSYNCED_CHANGES)                                                                \
    /* nc_abort in define mode keeps renames. */                                                   \
    X(ABORT_KEEPS_RENAMES)                                                                         \
    /* nc_abort in define mode keeps all, if an attribute was deleted, renamed or made tiny. */    \
    X(ABORT_KEEPS_REMOVED_NAME)                                                                    \
    /* nc_abort in define mode keeps all, if a _FillValue was replaced. */                         \
    X(ABORT_KEEPS_NEW_FILL_VALUE)                                                                  \
    /* nc_abort in define mode keeps new variables, if one is a coordinate variable. */            \
    X(ABORT_KEEPS_NEW_COORDINATE)                                                                  \
    /* Renaming an attribute that is missing to one that exists gives another error. */            \
    X(STATUS_OF_BAD_RENAME)                                                                        \
    /* A second open of the file never sees new definitions, attributes or names. */               \
    X(READER_KEEPS_ITS_HEADER)                                                                     \
    /* A second open of the file sees new records before its own nc_sync. */                       \
    X(READER_SEES_RECORDS_EARLY)                                                                   \
    /* A file cannot be opened for writing while it is open for reading alone. */                  \
    X(WRITER_AFTER_READER)                                                                         \
    /* nc__create and nc__open do not return a block size. */                                      \
    X(NO_BLOCK_SIZE)

#define AS_ENUMERATOR(name) name,
enum difference { DIFFERENCES(AS_ENUMERATOR) };

/* Whether NCGDS_COMPRESS is set. Stock's run sees it too, and so makes the same calls. */
bool compressing(void);
bool differs(enum difference difference);

#endif
