cleave_layer(codegen_gpu USES kernel runtime)
