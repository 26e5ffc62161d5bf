# Read-only files that stay in libnetcdf after their close, for the next open.

ncgds_program(kept_files STACKS serial conda-4.7.4 LIBRARIES hdf5
    SOURCES main.c sample.c changes.c ids.c lifetime.c settings.c
        ../guest/transcript.c ../guest/plain_hdf5.c)
ncgds_test(kept_files PROGRAM kept_files)
# Its records have another layout. Stock there cannot share a file with HDF5, as many scenarios do.
ncgds_test(kept_files PROGRAM kept_files STACKS conda-4.7.4
    ARGS closed_ids_are_bad each_open_gets_the_ncid_that_stock_gives hdf5_shuts_down)
ncgds_test(kept_files PROGRAM kept_files STACKS system MEMORY simulator ARGS closed_ids_are_bad)
ncgds_test(kept_memory SOURCES memory.c STACKS system)
