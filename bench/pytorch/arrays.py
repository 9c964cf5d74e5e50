"""Writes the ranks' inputs and their sums: arrays.py PATH/dense-RANKS|PATH/uniform|PATH/top-k

An input is a folder with a file for each rank, and one named `sums`. A file has pairs of a 32-bit
index and an f32, by rising index. A dense array repeats the values. All are whole numbers, so their
sums are exact in any order. The file `length` has that of the array that the indices point into.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits

PAIR = np.dtype([("index", "<u4"), ("value", "<f4")])
LARGEST_VALUE = 2**20
PERIOD = 65_521  # A prime, so that a chunk in the wrong place shows.
RANKS, DENSITY, RESNET_50 = 8, 0.002, 25_600_000
WIDTH, STEPS, BATCH = 5022, 20, 32  # That width gives as many weights.

random = np.random.default_rng(1)


def write(folder: Path, length: int, indices: Any, values: Any = None) -> None:
    """Both have a row for each rank."""
    if values is None:
        values = random.integers(-LARGEST_VALUE, LARGEST_VALUE, indices.shape)
    folder.mkdir(parents=True, exist_ok=True)
    union, places = np.unique(indices.ravel(), return_inverse=True)
    files = {str(rank): row for rank, row in enumerate(zip(indices, values, strict=True))}
    files["sums"] = union, np.bincount(places, values.ravel())
    for name, columns in files.items():
        np.sort(np.rec.fromarrays(columns, dtype=PAIR), order="index").tofile(folder / name)
    (folder / "length").write_text(str(length))


def gradients() -> Any:
    """Each rank's in the last step of data-parallel training on its share of the digits."""
    torch.manual_seed(1)
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    model = torch.nn.Sequential(
        linear(64, WIDTH), relu(), linear(WIDTH, WIDTH), relu(), linear(WIDTH, 10)
    )
    weights = list(model.parameters())
    optimiser = torch.optim.Adam(weights)
    for _ in range(STEPS):
        of_ranks = []
        for rank in range(RANKS):
            batch = random.choice(np.arange(rank, len(labels), RANKS), BATCH, replace=False)
            loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
            of_ranks.append(torch.autograd.grad(loss, weights))
        for weight, parts in zip(weights, zip(*of_ranks, strict=True), strict=True):
            weight.grad = sum(parts) / RANKS
        optimiser.step()
    return torch.stack([torch.nn.utils.parameters_to_vector(each) for each in of_ranks])


def main(folder: Path) -> None:
    if folder.name == "uniform":
        count = round(RESNET_50 * DENSITY)
        draws = [random.choice(RESNET_50, count, replace=False) for _ in range(RANKS)]
        write(folder, RESNET_50, np.array(draws))
    elif folder.name == "top-k":
        dense = gradients()
        length = dense.shape[1]
        largest = dense.abs().topk(round(length * DENSITY)).indices
        values = (dense.gather(1, largest) * LARGEST_VALUE / dense.abs().max()).round()
        write(folder, length, largest.numpy(), values.numpy())
    else:
        ranks = int(folder.name.removeprefix("dense-"))
        write(folder, PERIOD, np.tile(np.arange(PERIOD), (ranks, 1)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
