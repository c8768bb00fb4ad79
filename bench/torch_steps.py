"""Timing a PyTorch peer's training steps, on threads, on one process for each core, or on a GPU."""

import time
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, multiprocessing

from bench import hardware
from bench.torch_trees import Grouped, Peer, TunedSeparated
from hdm.models.tree_model import TreeModel


class Form(NamedTuple):
    """One way to write and run a tree in PyTorch."""

    group: int  # nodes in one convolution
    micro: int  # samples in one pass
    processes: bool  # one process for each core, or PyTorch's own threads
    pair: int = 0  # not 0 for the tuned form of the separated tree

    def build(self, machine: TreeModel, device: str = "cpu") -> Peer:
        with torch.device(device):
            if self.pair:
                return TunedSeparated(machine, self.group, self.micro, self.pair)
            return Grouped(machine, self.group, self.micro)


PLAIN = Form(group=1, micro=500, processes=False)


def tune_gpu(exact: bool) -> None:
    """Unless it must be `exact`, let PyTorch search for its fastest convolutions and round products to TF32."""
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = not exact
    torch.backends.cuda.matmul.allow_tf32 = not exact


def time_steps(
    form: Form, machine: TreeModel, images: NDArray, labels: NDArray, cores: int, steps: int, device: str = "cpu"
) -> list[float]:
    """Return the seconds of each of `steps` Adam steps on this batch, after one to warm up; in fresh processes."""
    context, ranks = multiprocessing.get_context("spawn"), cores if form.processes else 1
    shared = torch.zeros(
        ranks, sum(parameter.numel() for parameter in form.build(machine).parameters())
    ).share_memory_()
    seconds = torch.zeros(1 + steps, dtype=torch.float64).share_memory_()
    batch = torch.tensor(images, dtype=torch.float32), torch.tensor(labels)
    multiprocessing.spawn(
        _rank, (form, machine, batch, device, cores // ranks, shared, context.Barrier(ranks), seconds), ranks
    )
    return seconds[1:].tolist()


def _rank(
    rank: int,
    form: Form,
    machine: TreeModel,
    batch: tuple[Tensor, Tensor],
    device: str,
    threads: int,
    shared: Tensor,
    barrier: Any,
    seconds: Tensor,
) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    if form != PLAIN:
        hardware.keep_freed_memory()
    tune_gpu(exact=False)
    peer = form.build(machine, device)
    parameters = list(peer.parameters())
    optimizer = torch.optim.Adam(parameters, fused=True)
    images, labels = (part.chunk(len(shared))[rank].to(device) for part in batch)
    for step in range(len(seconds)):
        barrier.wait()
        start = time.perf_counter()
        optimizer.zero_grad()
        peer.add_gradients(images, labels, 1 / len(batch[1]))
        if len(shared) > 1:
            grads = [parameter.grad for parameter in parameters if parameter.grad is not None]
            torch.cat([grad.flatten() for grad in grads], out=shared[rank])
            barrier.wait()
            for grad, total in zip(grads, shared.sum(0).split([grad.numel() for grad in grads]), strict=True):
                grad.copy_(total.view_as(grad))
        optimizer.step()
        if images.is_cuda:
            torch.cuda.synchronize()
        if rank == 0:
            seconds[step] = time.perf_counter() - start
