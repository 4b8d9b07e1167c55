find_package(Boost CONFIG REQUIRED COMPONENTS context)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/race_hooks.cpp$")
target_sources(engine_kernels PRIVATE ${sources})
target_link_libraries(engine_kernels PRIVATE engine_kernels_emu Boost::context OpenMP::OpenMP_CXX)

engine_library(engine_race_hooks EXCLUDE_FROM_ALL race_hooks.cpp)
target_link_libraries(engine_race_hooks PUBLIC engine_kernels)

# Emulated kernels need g++, whatever builds the rest. Clang splits a float4 before its sanitizer sees it, and does not
# check a copied one's alignment, so the emulator would count conflicts that are not there, and miss faults that are.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(emulated_kernel_compiler ${CMAKE_CXX_COMPILER} CACHE INTERNAL "")
else()
  find_program(ENGINE_GXX g++ REQUIRED DOC "The compiler of emulated kernels")
  message(STATUS "Compiling emulated kernels with ${ENGINE_GXX}")
  set(emulated_kernel_compiler ${ENGINE_GXX} CACHE INTERNAL "")
endif()

# A checked kernel calls the emulator before each access, and its debug information names the line. The optimiser is
# held back from splitting a float4, hoisting a load or copying a block, so that the accesses are those in the source.
# With DWARF 5, addr2line 2.40 can name the wrong file.
set(checked_kernel_options -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -gdwarf-4 -g1
    -O1 -finline-functions -fno-tree-sra -fno-tree-loop-im -fno-thread-jumps CACHE INTERNAL "")

# engine_emulated_kernels(NAME emu|emu_checked SOURCE...) makes a library of .cu files compiled as C++.
# The sanitizers only insert calls. The emulator defines what they call, so no sanitizer library is linked.
function(engine_emulated_kernels name build)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  engine_library(${name} EXCLUDE_FROM_ALL ${ARGN} ${PROJECT_SOURCE_DIR}/kernels/cuda.cuh)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  if(NOT emulated_kernel_compiler STREQUAL CMAKE_CXX_COMPILER)
    set_property(TARGET ${name} PROPERTY
                 CXX_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/cmake/replace_compiler.sh ${emulated_kernel_compiler})
  endif()
  target_link_libraries(${name} PUBLIC engine_kernels)
  target_compile_definitions(${name} PRIVATE ENGINE_KERNELS=${build})
  target_compile_options(${name} PRIVATE
    -O2 -Wno-unknown-pragmas -fno-strict-aliasing -fsanitize=alignment -fno-sanitize-recover=alignment)
  if(build STREQUAL "emu_checked")
    target_compile_definitions(${name} PRIVATE ENGINE_CHECKED)
    target_compile_options(${name} PRIVATE ${checked_kernel_options})
    target_link_libraries(${name} PRIVATE engine_race_hooks)
    # Editors and the linter should see each file once.
    set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endfunction()

engine_emulated_kernels(engine_kernels_emu emu ${kernel_sources})
engine_emulated_kernels(engine_kernels_checked emu_checked ${kernel_sources})
