"""Trains a small convolutional net on scikit-learn's handwritten digits, and draws `digits.png`.

The net is plain NumPy, and `ng.grad` supplies its gradient. For comparison, the same training runs in NumPy alone with
a gradient derived by hand. The digits are E. Alpaydin's and C. Kaynak's, from the UCI Machine Learning Repository.
"""

import time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

import nbgraph as ng

FILTERS, BATCH, EPOCHS, RATE, HELD_OUT = 16, 50, 20, 0.2, 297


def layers(weights, images):
    """A 3 x 3 convolution, ReLU, 2 x 2 average pooling, and a dense layer with its log-softmax."""
    patches = sliding_window_view(images, (3, 3), axis=(1, 2)).reshape(-1, 9)
    maps = np.maximum(patches @ weights["filters"] + weights["shifts"], 0)
    features = maps.reshape(len(images), 3, 2, 3, 2, FILTERS).mean(axis=(2, 4)).reshape(len(images), -1)
    logits = features @ weights["dense"] + weights["bias"]
    logits = logits - logits.max(axis=1, keepdims=True)
    return patches, maps, features, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def loss(weights, images, labels):
    return -layers(weights, images)[-1][np.arange(len(labels)), labels].mean()


def gradient_by_hand(weights, images, labels):
    patches, maps, features, log_chances = layers(weights, images)
    by_logits = np.exp(log_chances)
    by_logits[np.arange(len(labels)), labels] -= 1
    by_logits /= len(labels)
    by_pooled = (by_logits @ weights["dense"].T).reshape(len(images), 3, 1, 3, 1, FILTERS) / 4
    by_maps = (by_pooled * (maps > 0).reshape(len(images), 3, 2, 3, 2, FILTERS)).reshape(-1, FILTERS)
    return {
        "filters": patches.T @ by_maps,
        "shifts": by_maps.sum(axis=0),
        "dense": features.T @ by_logits,
        "bias": by_logits.sum(axis=0),
    }


def descend(gradient, weights, images, labels):
    for name, slope in gradient(weights, images, labels).items():
        weights[name] -= RATE * slope


def first_weights():
    random = np.random.default_rng(0)
    shapes = {"filters": (9, FILTERS), "shifts": (FILTERS,), "dense": (9 * FILTERS, 10), "bias": (10,)}
    return {name: (0.3 * random.standard_normal(shape)).astype(np.float32) for name, shape in shapes.items()}


def train(step, gradient, images, labels):
    """The weights, the accuracy on the held-out digits after each epoch, and the seconds spent in steps."""
    step(gradient, first_weights(), images[:BATCH], labels[:BATCH])  # the compiled one's first call is not timed
    weights, accuracies, seconds = first_weights(), [], 0.0
    for _ in range(EPOCHS):
        start = time.perf_counter()
        for first in range(0, len(images) - HELD_OUT, BATCH):
            step(gradient, weights, images[first : first + BATCH], labels[first : first + BATCH])
        seconds += time.perf_counter() - start
        accuracies.append(np.mean(layers(weights, images[-HELD_OUT:])[-1].argmax(axis=1) == labels[-HELD_OUT:]))
    return weights, accuracies, seconds


def draw(accuracies):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "epoch", "ylabel": "accuracy", "title": "Held-out digits"})
    axes.plot(range(1, EPOCHS + 1), accuracies, marker="o")
    axes.set_xticks(range(0, EPOCHS + 1, 5))
    figure.savefig("digits.png", dpi=120)


def main():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = (digits.images[order] / 16).astype(np.float32), digits.target[order]
    plain, _, plain_seconds = train(descend, gradient_by_hand, images, labels)
    weights, accuracies, seconds = train(ng.jit(descend), ng.grad(loss), images, labels)
    difference = max(np.abs(weights[name] - plain[name]).max() for name in weights)
    print(f"accuracy {accuracies[-1]:.1%} on {HELD_OUT} held-out digits; the weights differ by {difference:.0e}")
    print(f"NumPy {plain_seconds:.3f} s, nbgraph {seconds:.3f} s: {plain_seconds / seconds:.1f} times as fast")
    draw(accuracies)


if __name__ == "__main__":
    main()
