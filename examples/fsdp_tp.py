#!/usr/bin/python3
"""Trains a transformer of Llama's shape with FSDP2 and tensor parallelism, on PyTorch 2.x.

For real, on 2 x 2 ranks, and then at full size on fake tensors, on 8 x 8:

    weft bench complete:4 -- python3 examples/fsdp_tp.py --check
    weft record --ranks 64 --device a100-80g --out 7b.work -- \\
        python3 examples/fsdp_tp.py --model 7b --tp 8
"""

import argparse
import copy
import os
import sys
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import (ColwiseParallel, PrepareModuleInput, RowwiseParallel,
                                               parallelize_module)
from torch.nn import functional

import weft.torch


class Shape(NamedTuple):
    layers: int
    hidden: int
    head: int
    feed_forward: int
    vocabulary: int
    sequence: int
    dtype: torch.dtype  # of weights and gradients as they are used and sent


SHAPES = {
    "tiny": Shape(2, 64, 8, 128, 256, 16, torch.float32),
    "7b": Shape(32, 4096, 128, 11008, 32000, 2048, torch.bfloat16),
}


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head = shape.head
        self.query, self.key, self.value, self.out = (
            nn.Linear(shape.hidden, shape.hidden, bias=False) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        heads = (each(x).unflatten(-1, (-1, self.head)).transpose(1, 2)
                 for each in (self.query, self.key, self.value))
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate = nn.Linear(shape.hidden, shape.feed_forward, bias=False)
        self.up = nn.Linear(shape.hidden, shape.feed_forward, bias=False)
        self.out = nn.Linear(shape.feed_forward, shape.hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(functional.silu(self.gate(x)) * self.up(x))


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(shape.hidden) for _ in range(2))
        self.attention = Attention(shape)
        self.feed_forward = FeedForward(shape)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norms[0](x))
        return x + self.feed_forward(self.norms[1](x))


class Transformer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocabulary, shape.hidden)
        self.layers = nn.Sequential(*(Layer(shape) for _ in range(shape.layers)))
        self.norm = nn.RMSNorm(shape.hidden)
        self.output = nn.Linear(shape.hidden, shape.vocabulary, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss in guessing each token from those before it."""
        logits = self.output(self.norm(self.layers(self.embedding(tokens[:, :-1]))))
        return functional.cross_entropy(logits.flatten(0, 1).float(), tokens[:, 1:].flatten())


def shard(model: Transformer, mesh: DeviceMesh, dtype: torch.dtype) -> None:
    plan = {"embedding": RowwiseParallel(input_layouts=Replicate()),
            "output": ColwiseParallel(output_layouts=Replicate())}
    for block, columns in ("attention", "query key value"), ("feed_forward", "gate up"):
        # Their input's gradients are then added up before the all-reduce, and not after one each.
        plan[f"layers.*.{block}"] = PrepareModuleInput(input_layouts=Replicate(),
                                                       desired_input_layouts=Replicate())
        plan.update({f"layers.*.{block}.{name}": ColwiseParallel() for name in columns.split()})
        plan[f"layers.*.{block}.out"] = RowwiseParallel()
    parallelize_module(model, mesh["tp"], plan)
    for module in *model.layers, model:
        fully_shard(module, mesh=mesh["dp"], mp_policy=MixedPrecisionPolicy(param_dtype=dtype))


def train(model: nn.Module, batches: Tensor) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for tokens in batches:
        model(tokens).backward()
        optimizer.step()
        optimizer.zero_grad()


def main() -> int:
    parser = argparse.ArgumentParser(description="Trains with FSDP2 and tensor parallelism.")
    parser.add_argument("--model", choices=SHAPES, default="tiny")
    parser.add_argument("--tp", type=int, default=2, help="ranks that share each layer")
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--check", action="store_true", help="compare with a single process")
    options = parser.parse_args()
    shape = SHAPES[options.model]
    replicas, spare = divmod(int(os.environ["WORLD_SIZE"]), options.tp)
    if spare or shape.hidden // shape.head % options.tp:
        parser.error("--tp must divide the number of ranks, and that of heads")
    if not hasattr(torch.cpu.Stream, "record_event"):
        sys.exit(f"PyTorch {torch.__version__} cannot run FSDP2 on a CPU: use a later release, or "
                 "fake tensors")

    torch.set_num_threads(1)
    torch.manual_seed(1)
    model = Transformer(shape)
    alone = copy.deepcopy(model) if options.check else None
    batches = torch.randint(shape.vocabulary, (options.steps, replicas, shape.sequence + 1))

    dist.init_process_group("weft")
    mesh = init_device_mesh("cpu", (replicas, options.tp), mesh_dim_names=("dp", "tp"))
    shard(model, mesh, shape.dtype)
    weft.torch.start_recording()
    train(model, batches[:, mesh["dp"].get_local_rank()].unsqueeze(1))
    weights = [each.full_tensor().detach() for each in model.parameters()] if alone else []
    dist.destroy_process_group()

    if alone is None:
        return 0
    train(alone, batches)
    difference = max(float((a - b.detach()).abs().max())
                     for a, b in zip(weights, alone.parameters()))
    print(f"rank {os.environ['RANK']}: weights are within {difference:.1e} of a single process's")
    return 0 if difference <= 1e-6 else 1


if __name__ == "__main__":
    sys.exit(main())
