"""ONNX models as layers for the device. `loading` is the way in."""
