cleave_layer(api USES formats place runtime)
