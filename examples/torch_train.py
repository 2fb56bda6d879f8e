"""A plain PyTorch DDP script on gloo, as one would write it for torchrun. It knows nothing of
ddptrace. With --slow-rank, that rank's data loader takes longer for each batch."""

import argparse
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, default_collate

BATCH = 64
FEATURES = 64
CLASSES = 8


def make_loader(
    rank: int, steps: int, workers: int, delay: float
) -> DataLoader[list[torch.Tensor]]:
    teacher = torch.randn(FEATURES, CLASSES, generator=torch.Generator().manual_seed(0))
    inputs = torch.randn(steps * BATCH, FEATURES, generator=torch.Generator().manual_seed(1 + rank))

    def collate(samples: list[tuple[torch.Tensor, ...]]) -> list[torch.Tensor]:
        time.sleep(delay)
        return list(default_collate(samples))

    dataset = TensorDataset(inputs, (inputs @ teacher).argmax(dim=1))
    return DataLoader(dataset, batch_size=BATCH, num_workers=workers, collate_fn=collate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--slow-rank", type=int, default=-1)
    parser.add_argument("--delay-ms", type=float, default=80)
    args = parser.parse_args()

    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    layers = nn.Sequential(
        nn.Linear(FEATURES, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, CLASSES)
    )
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    delay = args.delay_ms / 1000 if rank == args.slow_rank else 0

    for step, (inputs, labels) in enumerate(make_loader(rank, args.steps, args.workers, delay)):
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step % 10 == 0 or step == args.steps - 1):
            print(f"step {step:3}: loss {loss.item():.3f}", flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
