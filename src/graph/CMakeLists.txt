cleave_layer(graph USES tensor)
