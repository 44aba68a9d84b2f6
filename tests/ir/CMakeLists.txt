cleave_test(ir USES ir)
