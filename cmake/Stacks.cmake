# Finds the netCDF stacks that the tests run on. `scripts/setup` installs them.
#
#   name             group    netCDF / HDF5
#   system           serial   the system's; 4.9.0 / 1.10 on Debian 12
#   conda-1.14       serial   4.9.3 / 1.14.6
#   conda-2.x        serial   4.10.1 / 2.x
#   conda-1.14.3              4.9.2 / 1.14.3, which leaks conversion paths
#   conda-4.7.4               4.7.4 / 1.10.6, the oldest that we support
#   system-openmpi   mpi      Debian's, with Open MPI
#   conda-mpich      mpi      4.9.3 / 1.14.6, with MPICH, ParallelIO and netcdf-fortran
#   conda-2.x-mpich  mpi      4.10 / 2.x, with MPICH
#
# Each stack NAME that is found is listed in NCGDS_FOUND_STACKS, and has
#   netcdf-NAME, hdf5-NAME   targets to link against (MPI included, where the stack has it)
#   NCGDS_PREFIX_NAME        the folder that holds its bin/ and include/
#   NCGDS_MPIEXEC_NAME       its MPI launcher, if any
#   NCGDS_PLUGINS_NAME       its HDF5 filter plugins, if any

set(NCGDS_STACKS_serial system conda-1.14 conda-2.x)
set(NCGDS_STACKS_mpi system-openmpi conda-mpich conda-2.x-mpich)
set(NCGDS_KNOWN_STACKS ${NCGDS_STACKS_serial} conda-1.14.3 conda-4.7.4 ${NCGDS_STACKS_mpi})
set(NCGDS_STACKS "${NCGDS_KNOWN_STACKS}" CACHE STRING "The netCDF stacks to test on")

if(NOT "$ENV{NCGDS_CACHE}" STREQUAL "")
    set(NCGDS_CACHE "$ENV{NCGDS_CACHE}")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(NCGDS_CACHE "$ENV{XDG_CACHE_HOME}/ncgds")
else()
    set(NCGDS_CACHE "$ENV{HOME}/.cache/ncgds")
endif()

# Registers a stack if all of its headers' folders and libraries exist.
function(ncgds_add_stack name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX;MPIEXEC;PLUGINS;HDF5" "INCLUDES;LIBRARIES")
    if(NOT name IN_LIST NCGDS_STACKS)
        return()
    endif()
    foreach(path IN LISTS arg_INCLUDES arg_LIBRARIES arg_HDF5 arg_MPIEXEC)
        if(NOT EXISTS "${path}")
            return()
        endif()
    endforeach()

    list(GET arg_LIBRARIES 0 netcdf)
    get_filename_component(libdir "${netcdf}" DIRECTORY)
    add_library(netcdf-${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(netcdf-${name} INTERFACE ${arg_INCLUDES})
    target_link_directories(netcdf-${name} INTERFACE "${libdir}")
    target_link_libraries(netcdf-${name} INTERFACE ${arg_LIBRARIES})
    add_library(hdf5-${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(hdf5-${name} INTERFACE "${arg_HDF5}")

    set(NCGDS_PREFIX_${name} "${arg_PREFIX}" PARENT_SCOPE)
    set(NCGDS_MPIEXEC_${name} "${arg_MPIEXEC}" PARENT_SCOPE)
    set(NCGDS_PLUGINS_${name} "${arg_PLUGINS}" PARENT_SCOPE)
    set(NCGDS_FOUND_STACKS ${NCGDS_FOUND_STACKS} ${name} PARENT_SCOPE)
endfunction()

set(NCGDS_FOUND_STACKS "")

find_path(NETCDF_INCLUDE_DIR netcdf.h)
find_library(NETCDF_LIBRARY netcdf)
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial)
find_library(HDF5_LIBRARY NAMES hdf5_serial hdf5)
get_filename_component(prefix "${NETCDF_INCLUDE_DIR}" DIRECTORY)
ncgds_add_stack(system PREFIX "${prefix}"
    INCLUDES "${NETCDF_INCLUDE_DIR}" "${HDF5_INCLUDE_DIR}"
    LIBRARIES "${NETCDF_LIBRARY}" HDF5 "${HDF5_LIBRARY}")

# Spelled out, because Debian's netcdf-mpi.pc omits the folder with netcdf_par.h.
set(libdir "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
ncgds_add_stack(system-openmpi PREFIX /usr MPIEXEC /usr/bin/mpiexec.openmpi
    INCLUDES "${libdir}/netcdf/mpi/include" /usr/include/hdf5/openmpi "${libdir}/openmpi/include"
    LIBRARIES "${libdir}/libnetcdf_mpi.so" "${libdir}/openmpi/lib/libmpi.so"
    HDF5 "${libdir}/libhdf5_openmpi.so")

foreach(name conda-1.14 conda-2.x conda-1.14.3 conda-4.7.4 conda-mpich conda-2.x-mpich)
    set(prefix "${NCGDS_CACHE}/${name}")
    file(GLOB plugins "${prefix}/lib/hdf5/plugin" "${prefix}/hdf5/lib/plugin")
    list(JOIN plugins ":" plugins)
    set(mpi "")
    if(name IN_LIST NCGDS_STACKS_mpi)
        set(mpi "${prefix}/lib/libmpi.so" MPIEXEC "${prefix}/bin/mpiexec")
    endif()
    ncgds_add_stack(${name} PREFIX "${prefix}" PLUGINS "${plugins}" HDF5 "${prefix}/lib/libhdf5.so"
        INCLUDES "${prefix}/include" LIBRARIES "${prefix}/lib/libnetcdf.so" ${mpi})
endforeach()

list(JOIN NCGDS_FOUND_STACKS " " found)
message(STATUS "netCDF stacks for the tests: ${found}")
