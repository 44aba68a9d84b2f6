cleave_layer(runtime USES tensor PRIVATE ${CMAKE_DL_LIBS})
