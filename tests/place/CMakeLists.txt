cleave_test(place USES place testing)
