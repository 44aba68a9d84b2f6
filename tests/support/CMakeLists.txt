cleave_test(support USES support)
