# Cross-compiles for AArch64, against the Debian libraries that `tools/test --full` unpacks, and runs tests under qemu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
get_filename_component(CMAKE_SYSROOT ${CMAKE_CURRENT_LIST_DIR}/../.cache/aarch64 REALPATH)
set(CMAKE_CUDA_HOST_COMPILER aarch64-linux-gnu-g++)
# CUDA's headers are the same for both processors, so nvcc may take this machine's.
set(CMAKE_CUDA_FLAGS_INIT
    "-target-dir ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux -Xcompiler=--sysroot=${CMAKE_SYSROOT} -L${CMAKE_SYSROOT}/nvidia/cu13/lib")
set(CMAKE_LIBRARY_PATH /nvidia/cu13/lib)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64-static -cpu neoverse-n1 -L ${CMAKE_SYSROOT})
