# Each folder of src is one static library.

function(cleave_add_directory path)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${path}/CMakeLists.txt)
    add_subdirectory(${PROJECT_SOURCE_DIR}/${path} ${PROJECT_BINARY_DIR}/${path})
  endif()
endfunction()

# cleave_layer(NAME [USES layer...] [PRIVATE library...])
# Builds cleave_NAME from every source below the current folder.
function(cleave_layer name)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(cleave_${name} STATIC ${sources})
  target_include_directories(cleave_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM ARG_USES PREPEND cleave_)
  target_link_libraries(cleave_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()
