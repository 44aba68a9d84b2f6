cleave_test(runtime USES runtime)
