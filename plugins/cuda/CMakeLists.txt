# Only the headers and NVRTC are needed, so a toolkit without nvcc will do.
set(roots ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH /usr/local/cuda /opt/cuda)
find_path(CLEAVE_CUDA_INCLUDE nvrtc.h HINTS ${roots} PATH_SUFFIXES include)
find_library(CLEAVE_NVRTC nvrtc HINTS ${roots} PATH_SUFFIXES lib64 lib)
foreach(header cuda.h cublas_v2.h crt/host_defines.h)
  if(NOT EXISTS ${CLEAVE_CUDA_INCLUDE}/${header} OR NOT CLEAVE_NVRTC)
    message(STATUS "No CUDA Toolkit with NVRTC and ${header} (set CUDAToolkit_ROOT): leaving out the CUDA plugin")
    return()
  endif()
endforeach()

file(STRINGS ${CLEAVE_CUDA_INCLUDE}/cuda.h version REGEX "^#define CUDA_VERSION")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR major "${version} / 1000")
set(CLEAVE_CUDA_MAJOR ${major} CACHE INTERNAL "The major version of the CUDA Toolkit")

add_library(cleave_cuda_headers INTERFACE)
target_include_directories(cleave_cuda_headers SYSTEM INTERFACE ${CLEAVE_CUDA_INCLUDE})
target_compile_definitions(cleave_cuda_headers INTERFACE CUDA_MAJOR="${major}" NVRTC_LIBRARY="${CLEAVE_NVRTC}")

# The plugin links none of NVIDIA's libraries. It opens each when it is needed, and also looks in this toolkit.
cleave_plugin(cuda cleave_cuda_headers ${CMAKE_DL_LIBS})
