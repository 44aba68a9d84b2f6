cleave_layer(api USES formats place runtime passes codegen_cpu codegen_gpu)
