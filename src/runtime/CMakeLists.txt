find_package(TBB REQUIRED)
cleave_layer(runtime USES tensor PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
