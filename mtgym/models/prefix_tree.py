"""The distinct states along a batch of targets."""

import numpy as np
import torch
from torch import Tensor

from mtgym.models.sequences import Sequences, to_device


class PrefixTree:
    """The distinct (source, prefix) states along a batch of targets, as the N nodes of a tree.

    It lets a decoder compute a shared prefix only once. The targets "a b" and "a c d" pass through
    the nodes "", "a" and "", "a", "a c". Nodes are ordered by source, then by depth. M is the most
    nodes that any source has.

    Args:
        targets: R sequences.
        owners: (R,) the source of each, from 0 to B − 1.
        sources: B, the number of sources.

    Attributes:
        row (Tensor): (N,) the first target that passes through each node.
        depth (Tensor): (N,) the length of each node's prefix.
    """

    def __init__(self, targets: Sequences, owners: Tensor, sources: int) -> None:
        self.targets = targets
        """The R sequences that the tree was built from."""
        # On the host, since each depth would wait for the device.
        tokens, lengths, owned = (
            each.cpu().numpy() for each in (targets.tokens, targets.lengths, owners)
        )
        width = tokens.shape[1]

        # In sorted order, a target has a node of its own from where it leaves the one before it.
        # Padding takes part for now, and is dropped below.
        paths = np.column_stack([owned, tokens[:, :-1]])
        order, levels = np.lexsort(paths.T[::-1]), np.zeros_like(tokens)
        parted = np.logical_or.accumulate(np.diff(paths[order], axis=0) != 0, axis=1)
        levels[order[1:]] = parted.cumsum(axis=0)
        keys = (owned[:, None] * width + np.arange(width)) * len(targets) + levels
        real = np.arange(width) < lengths[:, None]
        node = np.zeros_like(tokens)
        _, first, node[real] = np.unique(keys[real], return_index=True, return_inverse=True)
        row, depth = np.divmod(np.flatnonzero(real)[first], width)
        counts, device = np.bincount(owned[row], minlength=sources), owners.device

        self.node = to_device(node, device)
        """(R, T) the node from which each token is chosen, 0 at padding."""
        self.row, self.depth = to_device(row, device), to_device(depth, device)
        self.owner = owners[self.row]
        """(N,) the source of each node."""
        slots = self.node.new_zeros(sources, counts.max())
        self.by_source = Sequences(slots, to_device(counts, device))
        """Groups the nodes by source: its `unpack` turns (N, ...) into (B, M, ...)."""

    def __len__(self) -> int:
        return len(self.row)

    def last_tokens(self, start: int) -> Tensor:
        """(N,) the token that leads to each node, or `start` at a root."""
        return torch.where(self.depth > 0, self.targets.tokens[self.row, self.depth - 1], start)

    def ancestors(self) -> Tensor:
        """Return a (B, M, M) attention mask over each source's nodes.

        `[b, i, j]` is True if node j is node i or one of its ancestors.
        """
        slots = self.by_source
        path, depth = slots.unpack(self.node[self.row]), slots.unpack(self.depth)
        node = slots.unpack(torch.arange(len(self), device=depth.device))
        passed = path.gather(2, depth[:, None].expand(-1, depth.shape[1], -1)) == node[:, None]
        earlier = (depth[:, None] < depth[..., None]) & slots.mask[:, None]
        return (passed & earlier) | torch.eye(depth.shape[1], dtype=torch.bool, device=depth.device)

    def spread(self, per_node: Tensor) -> Tensor:
        """Copy (N, ...) values of nodes to (R, T, ...) target positions, 0 at padding."""
        return self.targets.unpack(per_node.index_select(0, self.targets.pack(self.node)))
