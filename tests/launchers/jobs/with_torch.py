import torch
from common import log_metrics, make_loader, make_model

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(make_model())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, batch in enumerate(make_loader()):
    log_metrics(step)
    model(batch).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
