"""These modules have the names under which programs find ONNX Runtime's exceptions and classes."""
