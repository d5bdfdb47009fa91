"""Embeds texts with Hugging Face's tokenizer and ONNX Runtime in float32.

Reads {"texts": [...], "characters": [...]}, and prints the token ids of both, the vectors
of the texts, and the path of the tokenizer's file.
"""

import json
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

request = json.load(sys.stdin)
path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
tokenizer = Tokenizer.from_file(path)
tokenizer.no_padding()
tokenizer.enable_truncation(256)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)


def embed(text: str) -> list[float]:
    ids = np.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


json.dump(
    {
        "tokenizer": path,
        "ids": [tokenizer.encode(text).ids for text in request["texts"] + request["characters"]],
        "vectors": [embed(text) for text in request["texts"]],
    },
    sys.stdout,
)
