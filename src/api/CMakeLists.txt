cleave_layer(api USES formats lower simplify place runtime passes codegen_cpu codegen_gpu)
