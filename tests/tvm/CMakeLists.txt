cleave_test(tvm USES api)
