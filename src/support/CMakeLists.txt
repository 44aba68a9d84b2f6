find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
cleave_layer(support PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(cleave_support PUBLIC fmt::fmt)
