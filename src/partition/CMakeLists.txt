cleave_layer(partition USES graph)
