"""Ranks sentences by how close their meaning is to a question, with the ONNX model all-MiniLM-L6-v2.

    python examples/rank_sentences.py ["a question" ["a sentence" ...]]

The first run downloads the model, 90 MB, from Hugging Face.
It needs `pip install ".[onnx]" huggingface_hub "tokenizers>=1"`.
"""

import sys
import time

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import nbgraph as ng

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUESTION = "How can I make my program run faster?"
SENTENCES = [
    "The cat slept on the warm windowsill all afternoon.",
    "Profile the code first, and then optimise its slowest loop.",
    "She ran the marathon faster than ever before.",
    "A compiler can fuse array operations to save time.",
    "Simmer the onions until they are soft and golden.",
    "The concert's program lists two symphonies.",
]


@ng.jit
def similarities(states, mask):
    """The cosine between the first text and each other one. A text's meaning is the mean of its tokens' states."""
    meanings = (states * mask[..., None].astype(np.float32)).sum(axis=1)
    meanings /= np.linalg.norm(meanings, axis=1, keepdims=True)
    return meanings[1:] @ meanings[0]


def main():
    question, *sentences = sys.argv[1:] or [QUESTION]
    sentences = sentences or SENTENCES
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    texts = [tokenizer.encode(text) for text in (question, *sentences)]
    length = max(sum(text.attention_mask) for text in texts)

    def padded(field):
        return np.array([[*getattr(text, field), *[0] * length][:length] for text in texts])

    inputs = {
        "input_ids": padded("ids"),
        "attention_mask": padded("attention_mask"),
        "token_type_ids": padded("type_ids"),
    }

    model = ng.onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    scores = similarities(model(inputs)["last_hidden_state"], inputs["attention_mask"])
    print(question)
    for position in np.argsort(-scores):
        print(f"{scores[position]:6.2f}  {sentences[position]}")

    start = time.perf_counter()
    model(inputs)
    print(f"{len(texts)} texts of {length} tokens take {(time.perf_counter() - start) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
