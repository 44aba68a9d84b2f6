# Takes the place of libcuda.so.1 in any program that links it or has it in LD_PRELOAD.
if(NOT TARGET cleave_nvrtc)
  return()
endif()

add_library(cuda_stand_in SHARED driver.cpp host_module.cpp)
set_target_properties(cuda_stand_in PROPERTIES
                      OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-lib)
target_include_directories(cuda_stand_in PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cuda_stand_in PRIVATE cleave_nvrtc ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_stand_in INTERFACE CLEAVE_HAS_CUDA PRIVATE
                           HOST_COMPILER="${CMAKE_CXX_COMPILER}" NVRTC_LIBRARY="${CLEAVE_NVRTC}")
