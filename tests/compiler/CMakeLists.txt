cleave_test(compiler USES api)
add_dependencies(compiler_test cleave_plugins)
