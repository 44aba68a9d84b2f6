cleave_test(tensor USES tensor)
