find_package(Protobuf REQUIRED GLOBAL)
find_package(ONNX REQUIRED GLOBAL)
cleave_layer(formats USES graph PRIVATE onnx_proto)
