cleave_layer(draw USES plan_files PRIVATE cleave_runtime)
# Where the program is not at this path, it is sought in PATH.
find_program(CLEAVE_DOT dot)
set_source_files_properties(render.cpp PROPERTIES COMPILE_DEFINITIONS CLEAVE_DOT="${CLEAVE_DOT}")

set(viz ${PROJECT_SOURCE_DIR}/viz)
file(GLOB assets CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${viz}/*.html ${viz}/*.css ${viz}/*.js)
list(TRANSFORM assets PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE asset_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
add_custom_command(OUTPUT ${embedded}
                   COMMAND ${CMAKE_COMMAND} -D OUTPUT=${embedded} -D "FILES=${assets}" -P cmake/Embed.cmake
                   DEPENDS ${asset_paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
                   WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                   COMMENT "Embedding viz/"
                   VERBATIM)
target_sources(cleave_draw PRIVATE ${embedded})
