cleave_test(random_runs USES api testing)
add_dependencies(random_runs_test cleave_plugins)
