"""Scripts for Lightning and Accelerate, in which only the backend's name differs from Gloo's."""

import os

import pytest
import torch
import torch._dynamo  # DDP would import it in each rank.
from torch import distributed as dist
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset
from torch_ranks import run_ranks

lightning = pytest.importorskip("pytorch_lightning")
accelerate = pytest.importorskip("accelerate")


def model_and_batches():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 1))
    return model, DataLoader(TensorDataset(torch.randn(64, 8), torch.randn(64, 1)), 8)


class Regression(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def training_step(self, batch):
        loss = nn.functional.mse_loss(self.model(batch[0]), batch[1])
        self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


def with_lightning(backend, folder):
    model, batches = model_and_batches()
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=lightning.strategies.DDPStrategy(process_group_backend=backend),
        callbacks=[lightning.callbacks.ModelCheckpoint(folder, monitor="loss")],
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Regression(model), batches)
    saved = torch.load(trainer.checkpoint_callback.best_model_path)["state_dict"]
    return saved, trainer.callback_metrics["loss"]


def with_accelerate(backend, folder):
    # On CPUs, Accelerate refuses names that it does not know, but takes a group that exists.
    dist.init_process_group(backend)
    accelerator = accelerate.Accelerator(cpu=True)
    model, batches = model_and_batches()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
    for inputs, targets in [*batches] * 2:
        optimizer.zero_grad()
        accelerator.backward(loss := nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()
    accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    accelerator.load_state(folder)
    return model.state_dict(), accelerator.gather(loss.detach())


@pytest.mark.parametrize("script", [with_lightning, with_accelerate])
def test_a_script_trains_as_on_gloo(script):
    def outcome(backend):
        def work(rank, folder):
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
            found = script(backend, folder)
            assert backend == "gloo" or dist.group.WORLD.group.info().calls > 16
            return found

        # As under torchrun, whose agent holds the store.
        store = dist.TCPStore("127.0.0.1", 0, is_master=True)
        return run_ranks(
            2,
            work,
            None,
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(store.port),
            WORLD_SIZE="2",
            LOCAL_WORLD_SIZE="2",
            GROUP_RANK="0",
            OMP_NUM_THREADS="1",
            TORCHELASTIC_RUN_ID="test",
            TORCHELASTIC_USE_AGENT_STORE="True",
        )

    assert_close(outcome("ask"), outcome("gloo"))
