# What several suites share. It holds no tests.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cleave_testing STATIC ${sources})
target_include_directories(cleave_testing PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(cleave_testing PRIVATE -O0)
target_link_libraries(cleave_testing PUBLIC cleave_formats)
