cleave_test(simplify USES simplify testing)
