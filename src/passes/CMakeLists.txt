cleave_layer(passes USES kernel runtime)
