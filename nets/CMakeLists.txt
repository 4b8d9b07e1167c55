file(GLOB sources CONFIGURE_DEPENDS *.cpp)
engine_library(engine_nets ${sources})
target_link_libraries(engine_nets PUBLIC engine_core)
target_compile_options(engine_nets PRIVATE -O0)  # a forward function runs once, to be traced
