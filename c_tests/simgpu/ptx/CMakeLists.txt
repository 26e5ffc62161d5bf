# The part of the simulated driver that runs PTX. The translator turns each kernel into C and
# compiles it; the C files here load and run the result.
add_library(simgpu_ptx OBJECT grid.c memory.c races.c threads.c translation.c)
target_include_directories(simgpu_ptx PRIVATE ../include)
target_compile_definitions(simgpu_ptx PRIVATE _GNU_SOURCE)
set(warnings -Wall -Wextra "$<$<BOOL:${NCGDS_WERROR}>:-Werror>")
# The fibres have no shadow stacks.
target_compile_options(simgpu_ptx PRIVATE
    -O2 -g1 -U_FORTIFY_SOURCE -fcf-protection=none ${warnings})
set_target_properties(simgpu_ptx PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

set(translator "")
foreach(file __main__.py cache.py emit.py instructions.py operands.py syntax.py
        access.h arithmetic.h kernel_abi.h)
    configure_file(translator/${file} "${out}/ptx/translator/${file}" COPYONLY)
    list(APPEND translator "${out}/ptx/translator/${file}")
endforeach()

# ncgds's own kernels are translated now, so that no test waits for that. The product builds without
# Python, so its absence is no error here. The system's is preferred, because every user can run it.
get_filename_component(embedded_ptx ../../../src/stages/device/kernels.ptx ABSOLUTE)
find_program(SIMGPU_PYTHON python3 HINTS /usr/bin)
if(SIMGPU_PYTHON)
    target_compile_definitions(simgpu_ptx PRIVATE PYTHON="${SIMGPU_PYTHON}")
    add_custom_command(OUTPUT "${out}/ptx/prebuilt/module.ptx"
        COMMAND "${SIMGPU_PYTHON}" -IBS "${out}/ptx/translator" "${out}/ptx/prebuilt"
                "${embedded_ptx}" "${CMAKE_C_COMPILER}" ${warnings}
        DEPENDS "${embedded_ptx}" ${translator}
        COMMENT "Translating kernels.ptx for the simulated GPU"
        COMMAND_EXPAND_LISTS VERBATIM)
    add_custom_target(simgpu_prebuilt DEPENDS "${out}/ptx/prebuilt/module.ptx")
    add_dependencies(simgpu_driver simgpu_prebuilt)
else()
    message(STATUS "There is no python3, which the simulated GPU needs to run kernels")
endif()

if(COMMAND ncgds_test)
    add_subdirectory(tests)
endif()
