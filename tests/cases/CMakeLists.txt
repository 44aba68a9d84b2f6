cleave_test(cases USES driver)
if(TARGET cleave_cuda_headers)
  add_dependencies(cases_test cuda_stand_in)
endif()
