find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND AND SKBUILD)
  message(FATAL_ERROR "The package needs the headers of Python 3.11 or later (python3-dev)")
elseif(NOT Python_FOUND)
  message(STATUS "No headers of Python 3.11 or later (python3-dev): leaving out the Python package")
  return()
endif()

# With this folder's parent in PYTHONPATH, the build tree is the package, laid out as the wheel is.
set(package ${PROJECT_BINARY_DIR}/python/cleave)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS cleave/*.py cleave/*.pyi cleave/py.typed cleave/onnxruntime)
foreach(target IN LISTS modules ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  get_filename_component(name ${target} NAME)
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
add_library(cleave_python MODULE ${sources})
target_link_libraries(cleave_python PRIVATE cleave::cleave Python::Module)
target_compile_definitions(cleave_python PRIVATE Py_LIMITED_API=0x030B0000)
set_target_properties(cleave_python PROPERTIES
                      PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
add_dependencies(product cleave_python)

# In a wheel, the package's folder is the install prefix.
if(SKBUILD)
  install(TARGETS cleave_python DESTINATION .)
endif()
