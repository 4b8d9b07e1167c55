# engine_embed(OUTPUT FILE...) writes the C++ file that defines embedded_files(), from tools/lab/embedded.hpp.
function(engine_embed output)
  set(entries "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${file})
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "tools/lab/embedded.hpp"

std::span<const engine::lab::EmbeddedFile> engine::lab::embedded_files() {
  static constexpr EmbeddedFile kFiles[] = {
@entries@  };
  return kFiles;
}
]])
endfunction()
