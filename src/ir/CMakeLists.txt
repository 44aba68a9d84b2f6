cleave_layer(ir USES tensor)
