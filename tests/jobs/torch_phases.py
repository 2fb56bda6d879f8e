"""Checkpoints, evaluation, compiling and named spans: torch_phases.py SCENARIO [FOLDER]"""

import io
import pickle
import sys
import time

import torch
import torch.distributed as dist
from torch import nn, save
from torch.jit._script import script
from torch.profiler import record_function


class SlowToSave:
    def __reduce__(self):
        time.sleep(0.3)
        return int, ()


def step(model, optimizer, size=2):
    model(torch.ones(size, 4)).sum().backward()
    optimizer.step()


def saves_on_rank_0():
    """With no DDP and no loader, so that forward is inferred."""
    dist.init_process_group("gloo")
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for number in range(48):
        with record_function("whole step"):
            time.sleep(0.02)
            model(torch.ones(2, 4)).sum().backward()
            dist.all_reduce(model.weight.grad)
            optimizer.step()
            if number % 8 == 5 and dist.get_rank() == 0:
                save(SlowToSave(), io.BytesIO())


@record_function("decorated")
def decorated(x):
    return x + 1


def scripted(x: torch.Tensor) -> torch.Tensor:
    with torch.autograd.profiler.record_function("in TorchScript"):
        return x + 1


def compiled(x, model):
    with record_function("in a graph"):
        x = x.relu()
    model.eval()
    model.train()
    if x.shape[0] == 5:
        with record_function("around a break"):
            save(x, io.BytesIO())
    return model(x)


def every_phase():
    """Prints what the hooks must leave as it is."""
    import torch.distributed.checkpoint as dcp

    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.0))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    nn.Linear(1, 1).eval()  # as loading a model does
    step(model, optimizer)

    model[1].eval()  # frozen, and no evaluation
    step(model, optimizer)

    model.eval()
    model(torch.ones(1, 4))
    save(model, io.BytesIO())
    model.train()
    step(model, optimizer)

    pickle.dumps(torch.ones(1))
    dcp.save(model.state_dict(), checkpoint_id=sys.argv[2])
    with record_function('a "name"'):
        decorated(torch.ones(1))
    step(model, optimizer)

    print(pickle.loads(pickle.dumps(save)) is torch.serialization.save)
    print(script(scripted)(torch.ones(1)), script(model).eval().train().training)
    sizes = []
    fast = torch.compile(
        compiled,
        backend=lambda graph, _: sizes.append(len(graph.graph.nodes)) or graph,
        dynamic=False,
    )
    for size in (2, 3, 5):
        fast(torch.ones(size, 4), model)
    print(sizes, sum(torch._dynamo.utils.counters["graph_break"].values()))
    step(model, optimizer)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
