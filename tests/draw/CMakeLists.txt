cleave_test(draw USES draw testing)
