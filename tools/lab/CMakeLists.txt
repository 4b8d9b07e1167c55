include(CheckCXXCompilerFlag)
include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

file(GLOB starters CONFIGURE_DEPENDS starters/*.cu)
set(headers entry host_calls device_library runtime_library on_emulator on_gpu)
list(TRANSFORM headers REPLACE .+ ${PROJECT_SOURCE_DIR}/kernels/lab/\\0.hpp)
engine_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
             ${starters} ${headers} ${PROJECT_SOURCE_DIR}/kernels/emulator/language.hpp)
target_sources(engine_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)

# A submission is checked as our own kernels are, and also for its local arrays' bounds and its unset variables.
set(options ${checked_kernel_options} -fsanitize=alignment,bounds -fno-sanitize-recover=alignment)
check_cxx_compiler_flag(-ftrivial-auto-var-init=pattern ENGINE_CAN_POISON_VARIABLES)
if(ENGINE_CAN_POISON_VARIABLES)
  list(APPEND options -ftrivial-auto-var-init=pattern)
endif()
list(JOIN options " " options)
set(nvcc nvcc)
if(ENGINE_HAS_CUDA)
  set(nvcc ${CMAKE_CUDA_COMPILER})
endif()
set_source_files_properties(compile.cpp TARGET_DIRECTORY engine_tools PROPERTIES COMPILE_DEFINITIONS
  "ENGINE_CHECKED_OPTIONS=\"${options}\";ENGINE_BUILT_WITH_CXX=\"${emulated_kernel_compiler}\";ENGINE_BUILT_WITH_NVCC=\"${nvcc}\"")
