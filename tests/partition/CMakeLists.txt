cleave_test(partition USES partition testing)
