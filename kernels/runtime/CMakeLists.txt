target_sources(engine_kernels PRIVATE diagnosis.cpp load_libraries.cpp)

if(NOT ENGINE_HAS_CUDA)
  target_sources(engine_kernels PRIVATE without_cuda.cpp)
  return()
endif()

target_sources(engine_kernels PRIVATE check.cpp gpu_device.cpp inventory.cpp nccl_exchange.cpp profiling.cpp)
target_link_libraries(engine_kernels PRIVATE engine_kernels_gpu CUDA::cudart_static)

engine_library(engine_kernels_gpu ${kernel_sources} probe.cu)
target_link_libraries(engine_kernels_gpu PUBLIC engine_kernels)
target_compile_definitions(engine_kernels_gpu PRIVATE ENGINE_KERNELS=gpu)
# Uncompressed, the machine code and its line information would be most of each program.
target_compile_options(engine_kernels_gpu PRIVATE
  --expt-relaxed-constexpr -lineinfo -Xfatbin=--compress-all $<$<BOOL:${ENGINE_WERROR}>:--Werror=all-warnings>)
# Editors and the linter read these files through the emulator's build.
set_target_properties(engine_kernels_gpu PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
