"""The stacks that irca's search is measured beside. Each line of input is a request, and gets a line."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"


def microseconds(run: Callable[[str], object], queries: list[str]) -> list[float]:
    times = []
    for query in queries:
        start = time.perf_counter()
        run(query)
        times.append((time.perf_counter() - start) * 1e6)
    return times


class Peers:
    """sentence-transformers with a flat FAISS index, as they come, and ONNX Runtime on one thread."""

    def __init__(self) -> None:
        self.model = SentenceTransformer(MODEL, device="cpu")
        self.vectors: dict[str, Any] = {}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)

    def embed(self, texts: list[str]) -> Any:
        if new := sorted(set(texts) - self.vectors.keys()):
            self.vectors.update(zip(new, self.model.encode(new, normalize_embeddings=True), strict=True))
        return np.array([self.vectors[text] for text in texts])

    def index(self, texts: list[str]) -> None:
        vectors = self.embed(texts)
        self.flat = faiss.IndexFlatIP(vectors.shape[1])
        self.flat.add(vectors)

    def search(self, texts: list[str]) -> dict[str, Any]:
        cosines, found = self.flat.search(self.embed(texts), 5)
        return {"found": found.tolist(), "cosines": cosines.tolist()}

    def time_search(self, texts: list[str]) -> list[float]:
        return microseconds(
            lambda text: self.flat.search(self.model.encode([text], normalize_embeddings=True), 5), texts
        )

    def time_onnx(self, texts: list[str]) -> list[float]:
        def embed(text: str) -> object:
            ids = np.array([self.tokenizer.encode(text).ids])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
            mean = self.session.run(None, inputs)[0][0].mean(axis=0)
            return mean / np.linalg.norm(mean)

        return microseconds(embed, texts)


def main() -> None:
    peers = Peers()
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(getattr(peers, request["method"])(request["texts"])), flush=True)


if __name__ == "__main__":
    main()
