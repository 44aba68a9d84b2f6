# These tests run the program on machines whose drivers and libraries are incomplete, or reach one card twice.
if(NOT TARGET cleave_cuda_headers OR NOT TARGET cleave_plugin_opencl)
  return()
endif()

find_package(OpenCL REQUIRED)
add_library(nvidia_opencl MODULE nvidia_opencl.c)
set_target_properties(nvidia_opencl PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-lib)
target_compile_definitions(nvidia_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(nvidia_opencl PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
target_link_options(nvidia_opencl PRIVATE LINKER:--no-as-needed)

cleave_python_test(machines)
