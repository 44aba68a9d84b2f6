cleave_layer(api USES formats lower place runtime passes codegen_cpu codegen_gpu)
