find_package(PkgConfig REQUIRED)
pkg_check_modules(GRAPHVIZ REQUIRED IMPORTED_TARGET GLOBAL libgvc)
cleave_layer(draw USES place PRIVATE PkgConfig::GRAPHVIZ)
target_include_directories(cleave_draw PUBLIC ${PROJECT_SOURCE_DIR})
