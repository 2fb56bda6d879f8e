"""Sends and receives on gloo, in every form. Rank 1 ends by timing out on a receive."""

import contextlib
import datetime
import os
import time

import torch
import torch.distributed as dist

STEPS = 8

rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
torch.set_num_threads(1)
dist.init_process_group("gloo", rank=rank, world_size=size)
left, right = (rank - 1) % size, (rank + 1) % size
odd = dist.new_group([1, 3])
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)


def message(tag):
    """Its size tells its tag."""
    return torch.zeros(tag, dtype=torch.int32)


for _ in range(STEPS):
    time.sleep(0.02)
    sending = dist.isend(message(1), right, tag=1)
    dist.recv(message(1), left, tag=1)
    sending.wait()

    receiving = dist.irecv(message(2), left, tag=2)
    dist.send(message(2), right, tag=2)
    receiving.wait()

    sending = dist.isend(message(3), right, tag=3)
    assert dist.recv(message(3), tag=3) == left
    sending.wait()

    batch = [dist.P2POp(dist.isend, message(4), right, tag=4)]
    batch += [dist.P2POp(dist.irecv, message(4), left, tag=4)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    optimizer.step()

if rank == 1:
    dist.send(message(5), 3, group=odd, tag=5)
elif rank == 3:
    dist.recv(message(5), 1, group=odd, tag=5)
dist.barrier()
if rank == 1:
    with contextlib.suppress(RuntimeError):
        dist.irecv(message(6), 3, group=odd, tag=6).wait(datetime.timedelta(seconds=0.05))
dist.barrier()
time.sleep(0.1)  # PyTorch can deadlock if a gloo thread is still tidying up.
dist.destroy_process_group()
