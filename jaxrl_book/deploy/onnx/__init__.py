"""A greedy policy as an ONNX file. It needs the extra `onnx`.

graph         walks a traced JAX program, and collects the ONNX nodes
elementwise, shapes, indexing, reductions, products      a rule for each JAX primitive
policy        a policy's inputs and outputs
check         runs the file, and compares it with the actor
file          says what the file is, and writes it
"""

import os

# onnxruntime reads this as it loads, and would otherwise report its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
