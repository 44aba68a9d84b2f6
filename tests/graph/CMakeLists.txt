cleave_test(graph USES graph)
