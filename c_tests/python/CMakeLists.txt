# The Python package, under the Pythons that scripts/setup installs: one with the netCDF4 wheel, two
# with conda's builds, and Python 3.8 with netCDF 4.7.4.
set(wheel "${NCGDS_CACHE}/python/bin/python")
set(conda "${NCGDS_CACHE}/conda-python/bin/python")
set(parallel "${NCGDS_CACHE}/conda-python-mpich/bin/python")
set(oldest "${NCGDS_CACHE}/conda-4.7.4/bin/python")

# The stack only supplies `same_files`: each Python brings its own libnetcdf.
function(python_test name python script)
    ncgds_test(${name} SHIM script STACKS system LABELS python REQUIRES "${python}" TIMEOUT 300
        ENV "PYTHONPATH=${PROJECT_SOURCE_DIR}/c_tests/support:${NCGDS_PYTHON_DIR}"
            OPENBLAS_NUM_THREADS=1 "PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/pycache"
        COMMAND "${python}" "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN})
endfunction()

python_test(python_enable "${wheel}" enable.py ARGS Enable Workers Libraries)
python_test(python_enable_conda "${conda}" enable.py ARGS Enable Workers BesideH5py)
python_test(python_enable_oldest "${oldest}" enable.py ARGS Enable)
python_test(python_arrays "${wheel}" arrays.py ARGS OnHost Mistakes Jax)
python_test(python_arrays_oldest "${oldest}" arrays.py ARGS Mistakes)
python_test(python_gpu_arrays "${wheel}" gpu_arrays.py MEMORY device)
python_test(python_ranks "${parallel}" ranks.py MEMORY simulator)
python_test(python_manual "${wheel}" manual.py MEMORY simulator)
python_test(python_report "${wheel}" reports.py)
