find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-${CLEAVE_LLVM_VERSION})
find_package(Threads REQUIRED)

cleave_layer(codegen_cpu USES kernel runtime PRIVATE LLVM Threads::Threads)
target_include_directories(cleave_codegen_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
