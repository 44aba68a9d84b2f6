# Takes the place of libcuda.so.1 in any program that has it in LD_PRELOAD.
if(NOT TARGET cleave_cuda_headers)
  return()
endif()

# add_stand_in(TARGET NAME VERSION FOLDER SOURCE...)
# Builds test-lib/FOLDER/libNAME.so.VERSION.
function(add_stand_in target name version folder)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} BUILD_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-lib${folder})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE cleave_cuda_headers ${CMAKE_DL_LIBS})
endfunction()

add_library(stand_in_driver OBJECT cubins.cpp driver.cpp graphs.cpp host_module.cpp machine.cpp)
target_include_directories(stand_in_driver PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(stand_in_driver PRIVATE cleave_cuda_headers)
target_compile_definitions(stand_in_driver PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}")
add_stand_in(nvrtc_stand_in nvrtc ${CLEAVE_CUDA_MAJOR} "" nvrtc.cpp)
add_stand_in(cublas_stand_in cublas ${CLEAVE_CUDA_MAJOR} "" cublas.cpp)
target_compile_options(cublas_stand_in PRIVATE -O2)

# This driver brings the other two along, so the plugin finds them loaded when it asks for them by name.
add_stand_in(cuda_stand_in cuda 1 "" $<TARGET_OBJECTS:stand_in_driver>)
target_link_libraries(cuda_stand_in PRIVATE cublas_stand_in nvrtc_stand_in)
target_link_options(cuda_stand_in PRIVATE LINKER:--no-as-needed)
# These two are for tests/machines. One comes alone, and the other is for an earlier CUDA.
add_stand_in(lone_cuda_stand_in cuda 1 /lone $<TARGET_OBJECTS:stand_in_driver>)
add_stand_in(old_cuda_stand_in cuda 1 /old old_driver.cpp)

# add_stand_in_test(NAME SUITE FILTER [ASSEMBLE] [CONFIGURATIONS name])
# Runs part of a suite again with the stand-in. Without it, the same tests use a real GPU or are skipped.
function(add_stand_in_test name suite filter)
  cmake_parse_arguments(ARG ASSEMBLE "" "" ${ARGN})
  add_test(NAME ${name} COMMAND ${suite}_test --gtest_filter=${filter}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} ${ARG_UNPARSED_ARGUMENTS})
  # OpenCL is hidden, because NVIDIA's would take the stand-in for its own driver.
  set(environment LD_PRELOAD=$<TARGET_FILE:cuda_stand_in> OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}
                  CLEAVE_CACHE_DIR=)
  if(ARG_ASSEMBLE)
    list(APPEND environment "CUDA_STAND_IN_ASSEMBLE=sm_75 sm_90 sm_120")
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" FAIL_REGULAR_EXPRESSION
                       "is not available|there is no cuda|is not preloaded|Running 0 tests")
endfunction()
add_stand_in_test(gpu_cuda_stand_in gpu */cuda:*StandIn*)
add_stand_in_test(custom_ops_cuda_stand_in custom_ops On/*/cuda)
add_stand_in_test(capi_cuda_stand_in capi On/*/cuda)
add_stand_in_test(cases_cuda_stand_in cases */control_flow_*_on_cuda:*/json_*_on_cuda ASSEMBLE)
add_stand_in_test(whole_cuda_stand_in cases *_on_cuda ASSEMBLE CONFIGURATIONS Whole)
