cmake_minimum_required(VERSION 3.24)
project(cleave VERSION 0.1.0 LANGUAGES C CXX)

option(CLEAVE_TESTS "Build the tests" ON)
option(CLEAVE_UNITY "Compile the sources of each folder together, which takes far less time" ON)
option(CLEAVE_WERROR "Treat warnings as errors" OFF)
option(CLEAVE_SANITIZE "Build with ASan and UBSan, and with the fuzzers. Needs Clang" OFF)

include(cmake/Settings.cmake)
include(cmake/Requirements.cmake)
include(cmake/Layers.cmake)

# Data moves one way: a layer includes only layers listed before it. tests/layers checks that.
set(CLEAVE_LAYERS
    support tensor graph formats partition runtime ir kernel lower simplify plan bundle session passes codegen compile
    autoplace driver draw inspect capi cli)
foreach(layer IN LISTS CLEAVE_LAYERS)
  cleave_add_directory(src/${layer})
endforeach()
cleave_add_directory(plugins)

# All that is installed, without the tests.
add_custom_target(product)
add_subdirectory(python)
include(cmake/Install.cmake)

if(CLEAVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
