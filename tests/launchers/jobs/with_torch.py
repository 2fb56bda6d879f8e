import torch
from common import make_model, run_loop

torch.distributed.init_process_group("gloo")
run_loop(torch.nn.parallel.DistributedDataParallel(make_model()))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
