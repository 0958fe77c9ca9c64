"""Answering with DAG on its pretrained grounding, in NumPy. Its networks run in torch or in ONNX Runtime.

Nothing here imports torch or transformers, so an export carries this code with it.
"""
