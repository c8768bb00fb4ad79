"""Programs: a fitted model as plain operations on buffers of fixed sizes, and what is made from those.

    layers --chain--> operations --loops, assembly--> syntax --llvm_syntax, compiled--> machine code, for `predict`
                          |                             `-----c_syntax, c_files-------> C
                          `--onnx_graph, onnx_model---------------------------------> ONNX

A new layer needs a case in `chain`. A new operation needs its loops in `loops`, and its nodes in `onnx_graph`.
"""
