find_package(CLI11 REQUIRED)

# The float64 reference, which the tests, the benchmarks and the lab all judge kernels against.
file(GLOB verify_sources CONFIGURE_DEPENDS verify/*.cpp)
engine_library(engine_verify ${verify_sources})
target_link_libraries(engine_verify PUBLIC engine_core)
target_compile_options(engine_verify PRIVATE -O2)

# Nothing else here is on a step's path, and -O1 compiles JSON and formatting in half the time.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)

# Everything but main(), so that tests can link it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|verify/[^/]+)\\.cpp$")
engine_library(engine_tools ${sources})
target_link_libraries(engine_tools PUBLIC engine_core engine_data engine_nets engine_cpu engine_kernels engine_kernels_checked engine_verify
                                          nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(engine cli/main.cpp)
target_compile_definitions(engine_tools PUBLIC ENGINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(engine PRIVATE engine_tools engine_warnings CLI11::CLI11)

add_subdirectory(lab)
