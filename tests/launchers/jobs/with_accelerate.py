import torch
from accelerate import Accelerator
from common import log_metrics, make_loader, make_model

accelerator = Accelerator(cpu=True)
model = make_model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = make_loader(accelerator.num_processes)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for step, batch in enumerate(loader):
    log_metrics(step)
    accelerator.backward(model(batch).sum())
    optimizer.step()
    optimizer.zero_grad()
accelerator.wait_for_everyone()
accelerator.end_training()
