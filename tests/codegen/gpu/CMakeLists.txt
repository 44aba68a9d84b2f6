cleave_test(gpu USES driver testing PRIVATE ${CMAKE_DL_LIBS})
if(TARGET cleave_cuda_headers)
  target_link_libraries(gpu_test PRIVATE cleave_cuda_headers)
  target_compile_definitions(gpu_test PRIVATE CLEAVE_HAS_NVRTC)
  add_dependencies(gpu_test cuda_stand_in)
endif()

# Simulates every work-item, and reports races and accesses out of bounds, which PoCL would let pass.
# CTest looks for the program when the test runs, and fails the test if it is missing.
function(add_oclgrind_test name suite filter)
  add_test(NAME ${name} COMMAND oclgrind --data-races --check-api $<TARGET_FILE:${suite}_test>
           --gtest_filter=${filter} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT CLEAVE_CACHE_DIR= FAIL_REGULAR_EXPRESSION
                       "Entity: |Kernel: |Oclgrind -|is not available|Running 0 tests")
endfunction()
add_oclgrind_test(gpu_oclgrind gpu *Reductions.*/opencl:*Products.*/opencl:*Indices.*/opencl:*DeviceOps.*/opencl-*Long*:*Large*)
add_oclgrind_test(control_oclgrind gpu *Controls.ARecurrent*/opencl:*Controls.ShortBranches*/opencl)
add_oclgrind_test(cases_oclgrind cases */control_flow_*_on_opencl:*/json_*_on_opencl)
add_oclgrind_test(driver_oclgrind driver *OnOneDevice*)
# The case that is left out needs more memory than oclgrind has.
add_oclgrind_test(whole_oclgrind cases *_on_opencl-*long_mean_after_conv* CONFIGURATIONS Whole)

cleave_test_plugin(longer sample_plugin.c gpu VERSION=1)
cleave_test_plugin(future sample_plugin.c gpu VERSION=2)
