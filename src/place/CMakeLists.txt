cleave_layer(place USES formats partition)
