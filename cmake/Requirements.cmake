# Names all the libraries that are missing at once. Each layer finds those that it links, and would stop at the first.

set(CLEAVE_LLVM_VERSION 19 CACHE STRING "The major version of LLVM to build with")

function(cleave_require_libraries)
  # Each entry is a header, and the Debian package that has it.
  set(required
      CLI/CLI.hpp=libcli11-dev dlpack/dlpack.h=libdlpack-dev fmt/format.h=libfmt-dev
      google/protobuf/message.h=libprotobuf-dev nlohmann/json.hpp=nlohmann-json3-dev onnx/onnx_pb.h=libonnx-dev
      oneapi/tbb.h=libtbb-dev zip.h=libzip-dev zlib.h=zlib1g-dev)
  set(missing)
  foreach(entry IN LISTS required)
    string(REGEX MATCH "(.*)=(.*)" entry ${entry})
    unset(folder)
    find_path(folder ${CMAKE_MATCH_1} NO_CACHE)
    if(NOT folder)
      list(APPEND missing ${CMAKE_MATCH_2})
    endif()
  endforeach()
  find_package(LLVM QUIET CONFIG HINTS /usr/lib/llvm-${CLEAVE_LLVM_VERSION})
  if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS 19)
    list(APPEND missing llvm-${CLEAVE_LLVM_VERSION}-dev)
    unset(LLVM_DIR CACHE) # Otherwise an old version would be found again, after the new one is installed.
  endif()
  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "cleave needs libraries that were not found. On Debian or Ubuntu, install them with:\n"
                        "  sudo apt-get install ${missing}\n"
                        "If they are in another place, add it to CMAKE_PREFIX_PATH.")
  endif()
endfunction()

cleave_require_libraries()
