cleave_layer(tensor USES support)
