cleave_test(api USES api)
add_dependencies(api_test cleave_plugins)
