cleave_layer(simplify USES lower partition)
