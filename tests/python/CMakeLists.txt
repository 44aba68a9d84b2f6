if(NOT TARGET cleave_python)
  cleave_missing_test(python python3-dev)
  return()
endif()

# The module runs under any Python from 3.11 on, and the first on the PATH may not see the system's packages.
foreach(python ${Python_EXECUTABLE} /usr/bin/python3)
  execute_process(COMMAND ${python} -c "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
                          numpy onnx
                  RESULT_VARIABLE lacks_packages ERROR_QUIET)
  if(NOT lacks_packages)
    add_test(NAME python COMMAND ${python} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR} -p *_test.py)
    set_property(TEST python PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python CLEAVE_CACHE_DIR=)
    if(TARGET cleave_cuda_headers)
      set_property(TEST python APPEND PROPERTY ENVIRONMENT CLEAVE_TEST_CUDA_DRIVER=$<TARGET_FILE:cuda_stand_in>)
      add_test(NAME quantized_cuda_stand_in COMMAND ${python} -B -m unittest quantized_test
               WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
      set_property(TEST quantized_cuda_stand_in PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
                   CLEAVE_CACHE_DIR= CLEAVE_TEST_DEVICE=cuda:0 LD_PRELOAD=$<TARGET_FILE:cuda_stand_in>
                   OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR})
    endif()
    return()
  endif()
endforeach()
cleave_missing_test(python "python3-numpy and python3-onnx")
