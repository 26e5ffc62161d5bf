ncgds_program(records STACKS serial mpi)

ncgds_script_test(ncgds_run run.py STACKS system)
ncgds_script_test(ncgds_run_ranks ranks.py STACKS mpi ARGS <MPIEXEC>)
ncgds_script_test(ncgds_doctor doctor.py STACKS system MEMORY host device ARGS <PREFIX>)
ncgds_script_test(ncgds_doctor doctor.py STACKS conda-2.x ARGS <PREFIX>)
ncgds_script_test(ncgds_bench bench.py STACKS system conda-2.x MEMORY host device)
ncgds_script_test(settings settings.py STACKS system conda-2.x)

ncgds_test(other_drivers LIBRARIES hdf5 MEMORY host device)
ncgds_test(hdf5_plugin STACKS conda-1.14 conda-2.x LIBRARIES hdf5 MEMORY host device
    SHIM stock preloaded ENV "HDF5_PLUGIN_PATH=${NCGDS_PLUGIN_DIR}")
