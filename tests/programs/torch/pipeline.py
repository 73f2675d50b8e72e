"""Two stages under 1F1B, each with half of the ranks as its replicas. Usage: pipeline.py [check]"""
import copy
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

import weft.torch

STEPS, MICRO_BATCHES, WIDTH = 2, 4, 32

torch.set_num_threads(1)
torch.manual_seed(1)
whole = torch.nn.Sequential(*(
    torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH, bias=False), torch.nn.Tanh())
    for _ in range(2)))
dist.init_process_group("weft")
mesh = init_device_mesh("cpu", (2, weft.size() // 2), mesh_dim_names=("pp", "dp"))
index, replica = mesh.get_coordinate()
batches = torch.randn(STEPS, mesh["dp"].size(), 2 * MICRO_BATCHES, WIDTH)
part = copy.deepcopy(whole[index])
stage = PipelineStage(part, index, 2, torch.device("cpu"), group=mesh["pp"].get_group())
schedule = Schedule1F1B(stage, MICRO_BATCHES, torch.nn.functional.mse_loss)
# PyTorch 2.6 adds up the gradients of the micro-batches. Later releases take their mean.
rate = 1 if hasattr(schedule, "scale_grads") else 1 / MICRO_BATCHES
weight = part[0].weight
for batch in batches:
    weft.torch.start_recording()
    if index == 0:
        schedule.step(batch[replica])
    else:
        schedule.step(target=batch[replica])
    dist.all_reduce(weight.grad, dist.ReduceOp.AVG, mesh["dp"].get_group())
    weight.data -= rate * weight.grad
    weight.grad = None
dist.destroy_process_group()

if sys.argv[1:]:
    for batch in batches:
        whole.zero_grad()
        torch.nn.functional.mse_loss(whole(batch), batch).backward()
        for each in whole.parameters():
            each.data -= each.grad
    difference = float((weight - whole[index][0].weight).detach().abs().max())
    print(f"weights are within {difference:.1e} of a single process's")
    sys.exit(difference > 1e-6)
