ncgds_test(bad_input MEMORY host device)
ncgds_test(bad_input STACKS conda-4.7.4)
ncgds_test(bad_device_buffers MEMORY device)
ncgds_test(record_variables MEMORY host device SHIM preloaded linked)
ncgds_test(record_variables STACKS conda-4.7.4 MEMORY host simulator)
ncgds_test(images LIBRARIES hdf5 MEMORY host device)
# Stock 4.7.4 aborts on a damaged image.
ncgds_test(images STACKS conda-4.7.4 LIBRARIES hdf5
    ARGS --except damaged_images_and_missing_chunks_give_what_they_do_under_stock)
ncgds_test(routing SHIM preloaded linked)
ncgds_test(stock_bugs LIBRARIES hdf5 MEMORY host device)
ncgds_test(converted_fill STACKS conda-4.7.4)
ncgds_test(user_formats MEMORY host device)
ncgds_test(driver_selection STACKS conda-1.14 conda-2.x LIBRARIES hdf5)
ncgds_test(reporting)
ncgds_test(hdf5_abi STACKS serial conda-4.7.4 mpi SHIM stock LIBRARIES hdf5)
ncgds_script_test(symbols symbols.py)
ncgds_script_test(old_hdf5 old_hdf5.py STACKS system)
ncgds_script_test(which_libnetcdf which_libnetcdf.py STACKS system)

set(copy "${CMAKE_CURRENT_SOURCE_DIR}/copy-files")
ncgds_test(nccopy_of_real_files SHIM stock
    COMMAND "${copy}" nccopy "${NCGDS_SAMPLE_DATA}" REQUIRES "${NCGDS_SAMPLE_DATA}" nccopy)
ncgds_test(device_copy_of_real_files MEMORY device
    COMMAND "${copy}" device_copy "${NCGDS_SAMPLE_DATA}" REQUIRES "${NCGDS_SAMPLE_DATA}")
ncgds_test(device_copy_of_every_type MEMORY device SHIM stock
    COMMAND "${copy}" device_copy-linked "${CMAKE_CURRENT_SOURCE_DIR}/every_type.cdl"
    REQUIRES ncgen)
ncgds_program(report_total)
