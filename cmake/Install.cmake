# `cmake --install` and `cpack`. Every installed file finds the others by a relative path, so a
# prefix can be moved. The templates are in package/.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(templates "${CMAKE_CURRENT_LIST_DIR}/package")
set(generated "${PROJECT_BINARY_DIR}/package")
set(libdir "${CMAKE_INSTALL_LIBDIR}")
set(plugindir "${libdir}/ncgds/plugin")
set(moduledir "${libdir}/ncgds/fortran")
set(fortrandir "${CMAKE_INSTALL_DATADIR}/ncgds/fortran")

install(PROGRAMS "${NCGDS_COMMAND}" TYPE BIN)
install(FILES "${NCGDS_LIBRARY}.0" "${NCGDS_LIBRARY}" TYPE LIB)
# In a prefix of release 0.1.0 the plugin is a link to the shim, which CMake could take for current.
install(CODE "
    set(plugin \"${plugindir}/libncgds.so\")
    if(NOT IS_ABSOLUTE \"\${plugin}\")
        set(plugin \"\${CMAKE_INSTALL_PREFIX}/\${plugin}\")
    endif()
    if(IS_SYMLINK \"\$ENV{DESTDIR}\${plugin}\")
        file(REMOVE \"\$ENV{DESTDIR}\${plugin}\")
    endif()")
install(TARGETS ncgds_plugin LIBRARY DESTINATION "${plugindir}")
install(FILES include/netcdf_gds.h TYPE INCLUDE)
install(FILES fortran/netcdf_gds.f90 fortran/netcdf_gds_interfaces.inc
    fortran/netcdf_gds_procedures.inc DESTINATION "${fortrandir}")
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(pkg_config_names ncgds ncgds-shim)
if(TARGET ncgds_fortran)
    install(TARGETS ncgds_fortran ARCHIVE)
    install(FILES "${NCGDS_MODULE_DIR}/netcdf_gds.mod" DESTINATION "${moduledir}")
    list(APPEND pkg_config_names ncgds-fortran)
    # pkg-config drops -I/usr/include, where Fortran compilers do not look for modules unasked.
    find_path(NETCDF_MODULE_DIR netcdf.mod)
    if(NETCDF_MODULE_DIR STREQUAL "/usr/include")
        set(system_modules " -I/usr/include/.")
    endif()
endif()

# Sets pc_NAME to a folder as a .pc file names it.
function(ncgds_pkg_config_dir name dir)
    cmake_path(ABSOLUTE_PATH dir BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    file(RELATIVE_PATH relative "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${dir}")
    string(REGEX REPLACE "/$" "" relative "${relative}")
    set(pc_${name} "\${pcfiledir}/${relative}" PARENT_SCOPE)
endfunction()
ncgds_pkg_config_dir(includedir "${CMAKE_INSTALL_INCLUDEDIR}")
foreach(name libdir plugindir moduledir fortrandir)
    ncgds_pkg_config_dir(${name} "${${name}}")
endforeach()
foreach(name IN LISTS pkg_config_names)
    configure_file("${templates}/${name}.pc.in" "${generated}/${name}.pc" @ONLY)
    install(FILES "${generated}/${name}.pc" DESTINATION "${libdir}/pkgconfig")
endforeach()

configure_package_config_file("${templates}/ncgdsConfig.cmake.in" "${generated}/ncgdsConfig.cmake"
    INSTALL_DESTINATION "${libdir}/cmake/ncgds"
    PATH_VARS CMAKE_INSTALL_INCLUDEDIR libdir plugindir fortrandir)
write_basic_package_version_file("${generated}/ncgdsConfigVersion.cmake"
    VERSION ${PROJECT_VERSION} COMPATIBILITY SameMajorVersion)
install(FILES "${generated}/ncgdsConfig.cmake" "${generated}/ncgdsConfigVersion.cmake"
    DESTINATION "${libdir}/cmake/ncgds")

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_FILE_NAME ncgds-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Fast netCDF-4 I/O from GPU and host memory")
set(CPACK_PACKAGE_DESCRIPTION "A library in front of libnetcdf, used by preloading or relinking.")
set(CPACK_PACKAGE_CONTACT "the ncgds authors")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libnetcdf-dev)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libnetcdff-dev)
set(CPACK_PRE_BUILD_SCRIPTS "${templates}/Notices.cmake")
set(CPACK_NCGDS_CARGO "${CARGO}")
set(CPACK_NCGDS_SOURCE_DIR "${PROJECT_SOURCE_DIR}")
set(CPACK_NCGDS_DOCDIR "${CMAKE_INSTALL_DOCDIR}")
include(CPack)
