cleave_layer(formats USES graph)
