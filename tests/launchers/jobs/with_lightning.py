"""STRATEGY and DEVICES are the Trainer's arguments."""

import os

import lightning
import torch
from common import log_metrics, make_loader, make_model


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = make_model()

    def training_step(self, batch, step):
        log_metrics(step)
        return self.layers(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


if __name__ == "__main__":
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=os.environ.get("STRATEGY", "ddp"),
        max_epochs=1,
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), make_loader(2))
