find_package(TBB REQUIRED)
cleave_layer(runtime USES graph PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
