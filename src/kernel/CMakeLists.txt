cleave_layer(kernel USES ir)
