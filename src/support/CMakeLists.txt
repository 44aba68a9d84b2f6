find_package(fmt REQUIRED GLOBAL)
cleave_layer(support)
target_link_libraries(cleave_support PUBLIC fmt::fmt)
