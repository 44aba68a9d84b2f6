cleave_add_directory(src/codegen/cpu)
cleave_add_directory(src/codegen/gpu)
