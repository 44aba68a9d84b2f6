cleave_layer(lower USES graph ir runtime)
