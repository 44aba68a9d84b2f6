cleave_layer(ir USES tensor)

# The interpreter folds weights and checks whole models, which is too slow unoptimised.
file(GLOB reference_sources CONFIGURE_DEPENDS reference/*.cpp)
set_source_files_properties(${reference_sources} PROPERTIES COMPILE_OPTIONS -O2)
