cleave_test(cases USES api)
add_dependencies(cases_test cleave_plugins)
