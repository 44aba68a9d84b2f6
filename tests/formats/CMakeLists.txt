cleave_test(formats USES formats PRIVATE onnx_proto)
