"""Running a bundle: its steps, and its networks under ONNX Runtime or torch."""
