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
    /* After its first nc_enddef, a variable's _FillValue and nc_def_var_fill are refused. */      \
    X(LATE_FILL_VALUE)                                                                             \
    /* A _FillValue that was deleted still fills. */                                               \
    X(DELETED_FILL_VALUE)                                                                          \
    /* A _FillValue of another type or length is refused. */                                       \
    X(WRONG_FILL_VALUE)                                                                            \
    /* A variable that was defined without fill never gets any, whatever the file's later mode. */ \
    X(NOFILL_IS_FOR_GOOD)                                                                          \
    /* nc_def_var_fill(NC_NOFILL) deletes the _FillValue. */                                       \
    X(NOFILL_DELETES_FILL_VALUE)                                                                   \
    /* nc_inq_var_fill does not follow nc_set_fill, and remembers NC_NOFILL in the next open. */   \
    X(INQUIRED_FILL_MODE)                                                                          \
    /* A put of no values adds no records. */                                                      \
    X(EMPTY_PUT_ADDS_NO_RECORDS)                                                                   \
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
    /* In data mode, the room for an attribute or a name is counted in another way. */             \
    X(ROOM_IN_DATA_MODE)                                                                           \
    /* An attribute that is replaced or renamed can move to the end of the list. */                \
    X(ATTRIBUTE_ORDER)                                                                             \
    /* A stored text attribute of one character keeps it when it is replaced by an empty one. */   \
    X(EMPTIED_ATTRIBUTE)                                                                           \
    /* Renaming a coordinate variable or its dimension can lose its values. */                     \
    X(RENAMED_COORDINATE)                                                                          \
    /* After an open, a rename or a new coordinate variable breaks the variables not yet used. */  \
    X(UNREAD_VARIABLES)                                                                            \
    /* nc_rename_var fails if a later variable was defined since the last nc_enddef. */            \
    X(RENAME_AFTER_NEW_VARIABLE)                                                                   \
    /* nc_abort in define mode keeps the records and attributes since the last sync. */            \
    X(ABORT_KEEPS_UNSYNCED_CHANGES)                                                                \
    /* It also keeps renames, and loses a dimension whose coordinate variable is new. */           \
    X(ABORT_UNDOES_ONLY_PART)                                                                      \
    /* nc_abort in data mode loses changed attributes and, after a rename, dimensions. */          \
    X(ABORT_IN_DATA_MODE)                                                                          \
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
