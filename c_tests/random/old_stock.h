/* Bugs of old versions of libnetcdf, which the sequences steer clear of on those versions alone.
 * old_stock.c shows each one without the shim. */
#ifndef OLD_STOCK_H
#define OLD_STOCK_H

#include "support.h"

/* A get as another type, past the variable's own records, copies the fill to the caller's buffer
 * as the variable's type. That gives garbage and no NC_ERANGE, and can overrun the buffer. */
static inline bool stock_leaves_fill_unconverted(void)
{
    return netcdf_version() < 40800;
}

/* A 1-D variable whose dimension is of neither its group nor an ancestor is stored without the
 * dimension's id. Once the file is reopened the id is -1, and a put or get fails or aborts. */
static inline bool stock_loses_a_lone_dimension_out_of_scope(void)
{
    return netcdf_version() < 40801;
}

/* A first _FillValue that is refused as too late stays as an attribute without a value. The next
 * attempt to store that variable's attributes fails, and so does nc_close. */
static inline bool stock_trips_over_a_refused_fill_value(void)
{
    return netcdf_version() < 40900;
}

/* A get past the own records of a variable of a user-defined type crashes, unless it has a
 * _FillValue. */
static inline bool stock_has_no_fill_for_user_types(void)
{
    return netcdf_version() < 40900;
}

#endif
