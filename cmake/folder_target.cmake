add_library(engine_warnings INTERFACE)
target_compile_options(engine_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${ENGINE_WERROR}>>:-Werror>")

# engine_library(NAME SOURCE...) makes a static library that sees its own top-level folder, and those of the
# libraries that it links, and no other. So an include that points the wrong way, such as "cpu/..." in core/,
# does not compile. The include directory holds just one link, to the folder.
function(engine_library name)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^[^/]+" folder ${path})
  set(view ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)

  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${view}>)
  target_link_libraries(${name} PRIVATE $<BUILD_INTERFACE:engine_warnings>)
endfunction()

# engine_module(NAME SOURCE...) makes libengine_NAME.so, for core/module.hpp to load. It holds no copy of the engine.
function(engine_module name)
  add_library(engine_${name} MODULE ${ARGN})
  add_library(engine::${name} ALIAS engine_${name})
  target_include_directories(engine_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(engine_${name} PRIVATE engine_warnings)
  set_target_properties(engine_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY ENGINE_MODULES engine_${name})
endfunction()
