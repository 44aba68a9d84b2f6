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

add_library(cleave_nvrtc INTERFACE)
target_include_directories(cleave_nvrtc SYSTEM INTERFACE ${CLEAVE_CUDA_INCLUDE})
target_link_libraries(cleave_nvrtc INTERFACE ${CLEAVE_NVRTC})
# NVRTC opens its builtins by name, and the plugin cuBLAS. They lie beside it, where an RPATH reaches and a RUNPATH does not.
target_link_options(cleave_nvrtc INTERFACE LINKER:--disable-new-dtags)

cleave_plugin(cuda cleave_nvrtc ${CMAKE_DL_LIBS})
if(SKBUILD)
  # The extra `cuda` installs NVIDIA's libraries here, in a package beside cleave's.
  set_target_properties(cleave_plugin_cuda PROPERTIES INSTALL_RPATH $ORIGIN/../../../nvidia/cu13/lib)
endif()
