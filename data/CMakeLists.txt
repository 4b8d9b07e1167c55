find_package(CURL REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
find_path(ENGINE_STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp cifar/*.cpp images/*.cpp)
engine_library(engine_data ${sources} modules/load.cpp)
target_include_directories(engine_data SYSTEM PRIVATE ${ENGINE_STB_INCLUDE})
target_link_libraries(engine_data PUBLIC engine_core PRIVATE ZLIB::ZLIB ${CMAKE_DL_LIBS})

# The modules that modules/load.cpp loads on demand. They use the engine's headers, and none of its code.
function(engine_data_module name)
  add_library(engine_${name} MODULE modules/${name}.cpp)
  target_include_directories(engine_${name} PRIVATE ${PROJECT_BINARY_DIR}/include/core ${PROJECT_BINARY_DIR}/include/data)
  target_link_libraries(engine_${name} PRIVATE engine_warnings ${ARGN})
  set_target_properties(engine_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(engine_data engine_${name})
endfunction()

engine_data_module(archive LibArchive::LibArchive ZLIB::ZLIB)
engine_data_module(network CURL::libcurl OpenSSL::Crypto)
