"""Collective operations over `torch.distributed`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from adwhy.core.distributed import ProcessGroup, get_world_size


class TorchProcessGroup:
    def __init__(self) -> None:
        self.rank, self.world_size = distributed.get_rank(), distributed.get_world_size()

    def all_gather(self, payload: bytes) -> list[bytes]:
        lengths = len(payload) * torch.nn.functional.one_hot(torch.tensor(self.rank), self.world_size)
        distributed.all_reduce(lengths)
        buffers = [torch.zeros(int(lengths.max()) + 1, dtype=torch.uint8) for _ in range(self.world_size)]
        padded = bytearray(payload.ljust(len(buffers[0])))
        distributed.all_gather(buffers, torch.frombuffer(padded, dtype=torch.uint8))
        return [buffer[:length].numpy().tobytes() for buffer, length in zip(buffers, lengths.tolist(), strict=True)]


@contextmanager
def open_process_group() -> Iterator[ProcessGroup]:
    distributed.init_process_group("gloo")
    try:
        yield TorchProcessGroup()
    finally:
        distributed.destroy_process_group()


def all_reduce_sum(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its sum over all processes. They are sent as one, in the widest of their dtypes."""
    if get_world_size() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))
