# Turns the CUDA language on where there is a toolkit, and sets ENGINE_HAS_CUDA.
option(ENGINE_CUDA "Build the gpu device when a CUDA Toolkit is found" ON)

set(ENGINE_HAS_CUDA OFF)
if(NOT ENGINE_CUDA)
  message(STATUS "Building the cpu and emu devices. To add gpu, configure with -DENGINE_CUDA=ON.")
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(STATUS "No CUDA Toolkit 12 or later was found: building the cpu and emu devices. To add gpu, install one, "
                 "put its nvcc on PATH (or pass -DCUDAToolkit_ROOT=DIR), and configure a new build folder.")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
endif()
if(NOT DEFINED ENV{CUDAARCHS})
  # Plain "90" also embeds PTX, which the driver compiles for later cards.
  set(cards 75-real 80-real 86-real 90)
  if(CUDAToolkit_VERSION_MAJOR LESS 13)
    list(PREPEND cards 61-real)  # the GTX 10 series, which CUDA 13 dropped
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${cards} CACHE STRING "The cards to compile for")
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# CMake before 3.25.2 does not know that nvcc has C++20, and would add -std=c++17 after any flag of ours.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(ENGINE_HAS_CUDA ON)
message(STATUS "Building the gpu device with CUDA ${CUDAToolkit_VERSION} for: ${CMAKE_CUDA_ARCHITECTURES}")
