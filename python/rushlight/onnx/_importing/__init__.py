"""From an ONNX file to a module.

`reading` checks the file and turns it into the plain data of `description`, `rewriting` tidies that, `roles` finds
what each tensor and node is for, and `module` holds the tensors and has `building` make the graphs that run.
"""
