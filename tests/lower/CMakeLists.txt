cleave_test(lower USES api)
