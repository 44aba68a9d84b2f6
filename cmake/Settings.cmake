# Compiler, linker and output settings that every target shares.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# LLVM's folder is not among those that the loader searches.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# The hot code is generated at run time, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-g1 -D_GLIBCXX_ASSERTIONS")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these falsely inside std::string, std::optional and std::variant.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(CLEAVE_WERROR)
  add_compile_options(-Werror)
endif()
if(CLEAVE_SANITIZE)
  # Generated code has no type signature for `function` to read, and LLVM's classes may have no RTTI for `vptr`.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all)
  add_compile_options(-O1 ${sanitizers} -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
  add_link_options(${sanitizers})
endif()

find_program(CLEAVE_CCACHE ccache)
if(CLEAVE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CLEAVE_CCACHE})
endif()

add_link_options(LINKER:--as-needed)
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold CLEAVE_HAS_MOLD)
if(CLEAVE_HAS_MOLD)
  # The data must start on a page of its own. Otherwise, if the code ends in the last bytes of a page, mold 1.10 starts the
  # RELRO segment in a page that is not mapped, and the program cannot be loaded.
  add_link_options(-fuse-ld=mold LINKER:-z,separate-code)
endif()
