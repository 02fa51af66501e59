"""Embeds text in this process, with a sentence-transformers model in ONNX form."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from anyio import to_thread
from tokenizers import Tokenizer, Truncation

from mcpl_host_semantic.vectors import pack

MAX_TOKENS = 512


class LocalEmbedder:
    """An `Embedder` that runs the model on one thread, and averages the vectors of the tokens."""

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._input_names = [each.name for each in self._session.get_inputs()]

    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        # Texts are embedded one at a time. On one thread a batch is no faster, and quantising a
        # batch makes each vector depend on the others. A stopping host also waits for only one.
        return [await to_thread.run_sync(self._embed, text) for text in texts]

    def close(self) -> None:
        pass

    def _embed(self, text: str) -> bytes:
        tokens = self._tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS))
        known = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {name: np.array([known[name]], np.int64) for name in self._input_names}
        by_token = self._session.run(None, inputs)[0][0]
        return pack(by_token.mean(axis=0))
