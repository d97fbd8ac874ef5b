"""Train a small network, eagerly, on scikit-learn's 8x8 digits, and plot how it learns."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opwright as ow

EPOCHS, BATCH_SIZE, HIDDEN = 30, 32, 128

Floats = ow.Operand[np.float32]
Batch = tuple[NDArray[np.float32], NDArray[np.int64]]  # images and labels

tf = ow.Ops.create()


class Dense:
    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        with ow.variable_scope(name):
            self.kernel = ow.get_variable("kernel", shape=[inputs, outputs])
            self.bias = ow.get_variable(
                "bias", shape=[outputs], initializer=ow.initializers.Zeros()
            )

    def __call__(self, x: Floats | NDArray[np.float32]) -> Floats:
        return tf.nn.bias_add(tf.linalg.mat_mul(x, self.kernel), self.bias)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default="build/digits.png", help="the file to write")
    path = parser.parse_args().plot

    pixels, digits = load_digits(return_X_y=True)
    images, test_images, labels, test_labels = train_test_split(
        (pixels / 16).astype("float32"), digits, test_size=0.25, stratify=digits, random_state=0
    )

    ow.set_random_seed(0)
    hidden, output = Dense("hidden", 64, HIDDEN), Dense("output", HIDDEN, 10)
    optimizer, global_step = ow.optimizers.Adam(0.003), ow.training.global_step()

    def logits_of(images: NDArray[np.float32]) -> Floats:
        return output(tf.nn.relu(hidden(images)))

    def step(batch: Batch) -> Floats:
        with ow.EagerSession.default().record():
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(logits_of(batch[0]), batch[1])
            loss = tf.math.mean(losses.loss, 0)
        optimizer.minimize(loss, iteration=global_step)
        return loss

    def shuffled(epoch: int) -> Iterator[Batch]:
        order = np.random.default_rng(epoch).permutation(len(images))
        for rows in np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE)):
            yield images[rows], labels[rows]

    def metrics(batch: Batch) -> dict[str, ow.Operand[np.bool_]]:
        guesses: ow.Operand[np.int64] = tf.math.arg_max(logits_of(batch[0]), 1)
        return {"accuracy": tf.math.equal(guesses, batch[1])}

    sets = {"training": (images, labels), "test": (test_images, test_labels)}
    curves: dict[str, list[float]] = {name: [] for name in sets}
    with ow.training.Trainer(step, progress=False) as trainer:
        for epoch in range(1, EPOCHS + 1):
            if trainer.train(shuffled, epochs=epoch).reason == "interrupted":
                return
            for name, batch in sets.items():
                curves[name].append(trainer.evaluate(metrics, [batch])["accuracy"])

    print(f"test accuracy {curves['test'][-1]:.1%} on {len(test_labels)} images")
    plot(curves, sets["test"], logits_of(test_images).numpy().argmax(1), path)
    print(f"wrote {path}")


def plot(
    curves: dict[str, list[float]], test: Batch, guesses: NDArray[np.intp], path: Path
) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subfigures(1, 2)
    axes = left.subplots()
    for name, curve in curves.items():
        axes.plot(range(1, EPOCHS + 1), 100 * np.array(curve), label=f"{name}: {curve[-1]:.1%}")
    axes.set(xlabel="epoch", ylabel="accuracy (%)")
    axes.legend()
    left.suptitle("Accuracy")

    images, labels = test
    mistakes = np.flatnonzero(guesses != labels)
    right.suptitle(f"Test mistakes: {len(mistakes)} of {len(labels)}")
    for place, row in enumerate(mistakes[:15], 1):
        axes = right.add_subplot(3, 5, place, xticks=[], yticks=[])
        axes.imshow(images[row].reshape(8, 8), cmap="gray_r")
        axes.set_title(f"{labels[row]} read as {guesses[row]}", fontsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    main()
