# A project of its own: the whole engine, with one more net.
#
#   cmake -B build -DCMAKE_PREFIX_PATH=INSTALLED_TREE    or    cmake -B build -DENGINE_GIT_URL=URL
#   cmake --build build && build/own_net train --net small --epochs 1
cmake_minimum_required(VERSION 3.22)
project(own_net LANGUAGES CXX)

set(ENGINE_GIT_URL "" CACHE STRING "Build the engine from this repository, and use no installed one")
if(ENGINE_GIT_URL)
  set(ENGINE_GIT_TAG main CACHE STRING "Its branch, tag or commit")
  include(FetchContent)
  FetchContent_Declare(engine GIT_REPOSITORY ${ENGINE_GIT_URL} GIT_TAG ${ENGINE_GIT_TAG})
  FetchContent_MakeAvailable(engine)
else()
  find_package(engine 0.1 REQUIRED)
endif()

engine_add_program(own_net main.cpp)
