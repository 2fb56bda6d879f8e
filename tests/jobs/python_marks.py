"""python_marks.py CASE: scripts that call ddptrace.step() and ddptrace.phase()."""

import sys
import time

import ddptrace


@ddptrace.phase("decorated")
def decorated():
    return "result"


def plain():
    for _ in range(5):
        with ddptrace.phase("outer é"), ddptrace.phase("inner"):
            time.sleep(0.002)
        assert decorated() == "result"
        ddptrace.step()
    print(sorted(name for name in ("torch", "pandas") if name in sys.modules))


def raises():
    ddptrace.step()
    with ddptrace.phase("eval"):
        raise KeyError("lost")


def with_optimizer():
    import torch

    weight = torch.nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD([weight], lr=0.1)

    @torch.compile(backend="eager", fullgraph=True)
    def loss_of(tensor):
        with ddptrace.phase("compiled"):
            ddptrace.step()
            return tensor.square().sum()

    for _ in range(4):
        for _ in range(int(sys.argv[2])):
            loss_of(weight).backward()
            optimizer.step()
        with ddptrace.phase("eval"):
            time.sleep(0.002)
        ddptrace.step()
    print(weight.tolist())


globals()[sys.argv[1]]()
