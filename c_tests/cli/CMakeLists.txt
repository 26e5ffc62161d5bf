ncgds_program(records STACKS serial mpi)

ncgds_script_test(ncgds_run run.py STACKS system)
ncgds_script_test(ncgds_run_ranks ranks.py STACKS system-openmpi conda-mpich ARGS <MPIEXEC>)
ncgds_script_test(ncgds_doctor doctor.py STACKS system MEMORY host device ARGS <PREFIX>)
ncgds_script_test(ncgds_doctor doctor.py STACKS conda-2.x ARGS <PREFIX>)
set(prefixes "${NCGDS_CACHE}/python" "${NCGDS_CACHE}/conda-python" "${NCGDS_CACHE}/conda-2.x")
ncgds_script_test(ncgds_doctor_python doctor_python.py STACKS system ARGS ${prefixes}
    REQUIRES ${prefixes} cc)
ncgds_script_test(ncgds_doctor_dma dma.py STACKS system MEMORY simulator ARGS Simulated)
ncgds_script_test(ncgds_doctor_real_cufile dma.py STACKS system MEMORY simulator ARGS RealCufile
    ENV "NCGDS_CACHE=${NCGDS_CACHE}" "SIMGPU_RUN=${PROJECT_BINARY_DIR}/simgpu/run"
    REQUIRES "${NCGDS_CACHE}/cufile" "${NCGDS_CACHE}/cufile-1.15" "${NCGDS_CACHE}/cufile-1.20")
ncgds_script_test(cudarc cudarc.py STACKS system MEMORY simulator)
ncgds_script_test(ncgds_bench bench.py STACKS system conda-2.x MEMORY host device)
ncgds_script_test(ncgds_run_compress compress.py STACKS system conda-2.x)
ncgds_script_test(settings settings.py STACKS system conda-2.x)

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
    ncgds_program(openmp_model STACKS system LIBRARIES OpenMP::OpenMP_C ${CMAKE_DL_LIBS} LINKED)
endif()
ncgds_script_test(worker_cpus worker_cpus.py STACKS system REQUIRES <BIN>/openmp_model taskset)

ncgds_test(other_drivers LIBRARIES hdf5 MEMORY host device)
ncgds_test(hdf5_plugin STACKS conda-1.14 conda-2.x LIBRARIES hdf5 MEMORY host device
    SHIM stock preloaded ENV "HDF5_PLUGIN_PATH=${NCGDS_PLUGIN_DIR}")

add_library(filter_with_plugin_symbols SHARED filter_with_plugin_symbols.c)
ncgds_test_flags(filter_with_plugin_symbols)
ncgds_test(linked_filter STACKS system LIBRARIES filter_with_plugin_symbols SHIM preloaded linked)
ncgds_script_test(plugin_finds_the_shim plugin_finds_the_shim.py STACKS conda-1.14)
