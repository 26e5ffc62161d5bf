# Lays the Python package out in python/ of the build tree, as its wheel does, from links to the
# sources and to what is built here. With NCGDS_PYTHON_DIR in PYTHONPATH, `import ncgds` finds it.

set(NCGDS_PYTHON_DIR "${PROJECT_BINARY_DIR}/python")

file(REMOVE_RECURSE "${NCGDS_PYTHON_DIR}")
file(MAKE_DIRECTORY "${NCGDS_PYTHON_DIR}/ncgds")
file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/ncgds/*.*")
foreach(path IN LISTS sources ITEMS "${PROJECT_BINARY_DIR}/lib" "${PROJECT_BINARY_DIR}/bin")
    get_filename_component(name "${path}" NAME)
    file(CREATE_LINK "${path}" "${NCGDS_PYTHON_DIR}/ncgds/${name}" SYMBOLIC)
endforeach()
