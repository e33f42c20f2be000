"""Memory for results. Faulting in fresh pages can take longer than the convolution that fills them.

So large results are on huge pages, and those of a repeated call reuse memory that no tensor holds
any more. It all comes from PyTorch's allocator, and its tensors are as any others.
"""

import ctypes
import mmap
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from .._library import lib

LEAST_KEPT = 256 << 10  # bytes, as are the next two
MOST_KEPT = 1 << 30  # of all blocks, in use or not
LEAST_HUGE = 4 << 20
LIFETIME = 1024  # requests that an unused block outlasts, at least

_CPU = torch.device("cpu")
_holders = torch._C._storage_Use_Count
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def fresh(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A new dense tensor."""
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
    if tensor.nbytes >= LEAST_HUGE:
        start = tensor.data_ptr()
        _madvise(start - start % mmap.PAGESIZE, tensor.nbytes, mmap.MADV_HUGEPAGE)
    return tensor


class Block:
    """The storage of an earlier result."""

    __slots__ = ("address", "last_request", "storage")

    def __init__(self, storage: torch.UntypedStorage, request: int) -> None:
        self.storage, self.address, self.last_request = storage, storage.data_ptr(), request

    def references(self) -> tuple[int, int]:
        """From tensors, and from Python."""
        return _holders(self.storage._cdata), sys.getrefcount(self.storage)

    def is_intact(self, size: int) -> bool:
        """Not if its user has resized it, shared it with a process or a copy, or frozen it."""
        storage = self.storage
        return bool(
            storage.nbytes() == size and storage.resizable() and storage.data_ptr() == self.address
        )


def _references_when_idle() -> tuple[int, int]:
    block = Block(fresh([1], [1], torch.float32).untyped_storage(), 0)
    return block.references()


IDLE = _references_when_idle()


class Pool:
    """Blocks by their size, with the one that was used last at the end."""

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        """Also for a fork's child, where a lost thread may hold the lock."""
        self._lock = threading.RLock()
        self._blocks: defaultdict[int, list[Block]] = defaultdict(list)
        self._requests = 0

    def empty(self) -> None:
        """Lets go of all blocks. Those in use end with their tensors."""
        with self._lock:
            self._blocks.clear()

    def size(self) -> int:
        """In bytes."""
        return sum(size * len(blocks) for size, blocks in self._blocks.items())

    def take(
        self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, size: int
    ) -> Tensor:
        """A dense tensor of `size` bytes."""
        with self._lock:
            self._requests += 1
            if self._requests % LIFETIME == 0:
                self._forget_old_blocks()
            blocks = self._blocks[size]
            for index in reversed(range(len(blocks))):
                if blocks[index].references() != IDLE:
                    continue
                block = blocks.pop(index)
                if block.is_intact(size):
                    block.last_request = self._requests
                    tensor = torch.empty(0, dtype=dtype, device=_CPU)
                    tensor.set_(block.storage, 0, shape, strides)
                    blocks.append(block)
                    return tensor
            tensor = fresh(shape, strides, dtype)
            if _may_keep(self.size() + size):
                self._blocks[size].append(Block(tensor.untyped_storage(), self._requests))
            return tensor

    def _forget_old_blocks(self) -> None:
        for size, blocks in list(self._blocks.items()):
            blocks[:] = [each for each in blocks if each.last_request + LIFETIME > self._requests]
            if not blocks:
                del self._blocks[size]


def _may_keep(size: int) -> bool:
    """pleat_alloc touches no page, and refuses what the system or a container does not have."""
    room = size <= MOST_KEPT and lib.pleat_alloc(4 * size)
    lib.pleat_free(room or None)
    return bool(room)


pool = Pool()
os.register_at_fork(after_in_child=pool.start_afresh)
