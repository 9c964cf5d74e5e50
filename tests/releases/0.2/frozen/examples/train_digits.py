"""Trains a classifier of scikit-learn's handwritten digits, with gradients averaged by libask:

torchrun --standalone --nproc-per-node 4 examples/train_digits.py
torchrun --standalone --nproc-per-node 4 examples/train_digits.py --backend gloo --hook top-k
"""

import argparse

import libask.torch
import torch
from sklearn.datasets import load_digits
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(hook: str | None = None, epochs: int = 8, workers: int = 0) -> tuple[nn.Module, float]:
    """Returns the model, and its accuracy on every fifth image, which it has not seen."""
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    is_test = torch.arange(len(labels)) % 5 == 0
    lessons = TensorDataset(images[~is_test], labels[~is_test])
    sampler: DistributedSampler[int] = DistributedSampler(lessons)
    loader = DataLoader(lessons, batch_size=32, sampler=sampler, num_workers=workers)

    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
    parallel = nn.parallel.DistributedDataParallel(model)
    if hook == "dense":
        parallel.register_comm_hook(libask.torch.HookState(), libask.torch.allreduce_hook)
    elif hook == "top-k":
        parallel.register_comm_hook(libask.torch.TopKState(ratio=0.01), libask.torch.top_k_hook)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for batch, answers in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(parallel(batch), answers).backward()
            optimizer.step()
    return model, (model(images[is_test]).argmax(1) == labels[is_test]).float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend", default="ask")
    parser.add_argument("--hook", choices=["dense", "top-k"])
    arguments = parser.parse_args()
    distributed.init_process_group(arguments.backend)
    _, accuracy = train(arguments.hook)
    if distributed.get_rank() == 0:
        print(f"accuracy: {accuracy:.1%}")
    distributed.destroy_process_group()
