"""Files that people take for an ONNX model, known by their first bytes."""

HEAD_BYTES = 512

OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive or a PyTorch checkpoint. Unpack it, or export the model with torch.onnx.export",
    rb".{4}ORTM": "in ONNX Runtime's ORT format (.ort). Pass the .onnx file that it was converted from",
    rb".{4}TFL3": "a TensorFlow Lite (TFLite) model. Convert it to ONNX, for example with tf2onnx",
    rb".{4}ET\d\d": "an ExecuTorch program. Export the model with torch.onnx.export",
    rb"GGUF": "a GGUF file, which holds weights without a graph. Export the original model to ONNX",
    rb'.{4}\0{4}\{\s*"': "a safetensors file, which holds weights without a graph. Export the model to ONNX",
    rb"\x89HDF": "an HDF5 file, as Keras saves. Export the model to ONNX",
    rb"\x89autosched net": "a compiled network. Open it with autosched.load, or pass the model that it came from",
    rb"\x93NUMPY": "a NumPy array. Pass the .onnx file",
    rb"\x80[\x02-\x05]": "a pickle or a PyTorch checkpoint. Export the model with torch.onnx.export",
    rb"(?i)\s*<(!doctype html|html)": "a web page (HTML). Download the file itself, not the page that shows it",
    rb'\s*(<\s*|\{\s*")?ir_?[vV]ersion': "ONNX as text. Read it with onnx.load, and save it as .onnx with onnx.save",
    rb'\s*[\[{]\s*["{]': "JSON. Pass the .onnx file",
}
