# Each kernel file is compiled up to three times, and ENGINE_KERNELS gives each build a namespace of its own:
#   gpu          by nvcc, in runtime/
#   emu          by the host compiler, in emulator/
#   emu_checked  the same, with every memory access reported, to be checked and counted
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS *.cu)
list(FILTER kernel_sources EXCLUDE REGEX "/kernels/runtime/[^/]+$")

file(GLOB host_sources CONFIGURE_DEPENDS *.cpp lab/*.cpp)
engine_library(engine_kernels ${host_sources})
target_link_libraries(engine_kernels PUBLIC engine_core)
# cuDNN's module and a student's both call back into the program.
target_link_options(engine_kernels INTERFACE LINKER:--export-dynamic)

add_subdirectory(emulator)
add_subdirectory(runtime)
add_subdirectory(libraries)
