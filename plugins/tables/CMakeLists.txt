cleave_plugin(tables)
