"""This holds the one helper of ONNX Runtime's tools that Optimum needs for inference."""
