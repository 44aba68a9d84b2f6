cleave_test(bundle USES driver)
target_compile_definitions(bundle_test PRIVATE $<$<TARGET_EXISTS:cleave_cuda_headers>:CLEAVE_HAS_NVRTC>)

add_test(NAME bundle_runner_needs_no_llvm COMMAND ldd $<TARGET_FILE:cleave-run>)
set_tests_properties(bundle_runner_needs_no_llvm PROPERTIES FAIL_REGULAR_EXPRESSION "LLVM|gvc")
