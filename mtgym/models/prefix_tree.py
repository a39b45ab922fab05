"""The distinct states along a batch of targets."""

import torch
from torch import Tensor

from mtgym.models.sequences import Sequences


class PrefixTree:
    """Samples of one source often start alike. Each distinct (source, prefix) is one of N nodes.

    The targets "a b" and "a c d" pass through the nodes "", "a" and "", "a", "a c". Nodes are
    ordered by source, then by depth.

    Args:
        targets: R sequences.
        owners: (R,) the source of each, from 0 to `sources` − 1.
    """

    def __init__(self, targets: Sequences, owners: Tensor, sources: int) -> None:
        self.targets = targets
        tokens, mask = targets.tokens, targets.mask
        width, base = tokens.shape[1], int(tokens.max()) + 1

        # Number the nodes depth by depth; padding takes part for now, and is dropped below.
        levels = [owners]
        for t in range(width - 1):
            levels.append((levels[-1] * base + tokens[:, t]).unique(return_inverse=True)[1])
        depths = torch.arange(width, device=tokens.device)
        keys = (owners[:, None] * width + depths) * max(len(targets), sources)
        nodes, visited = targets.pack(keys + torch.stack(levels, dim=1)).unique(return_inverse=True)

        self.node = targets.unpack(visited)
        """(R, T) the node from which each token is chosen, 0 at padding."""
        places = mask.flatten().nonzero()[:, 0]
        first = torch.zeros_like(nodes).scatter_reduce(
            0, visited, places, "amin", include_self=False
        )
        self.row, self.depth = first // width, first % width
        """(N,) the first target through each node, and the length of its prefix."""
        self.owner = owners[self.row]
        counts = torch.bincount(self.owner, minlength=sources)
        self.by_source = Sequences(tokens.new_zeros(sources, int(counts.max())), counts)
        """Its `unpack` turns (N, ...) into (B, M, ...), with each source's nodes in a row."""

    def __len__(self) -> int:
        return len(self.row)

    def last_tokens(self, start: int) -> Tensor:
        """(N,) the token that leads to each node, or `start` at a root."""
        return torch.where(self.depth > 0, self.targets.tokens[self.row, self.depth - 1], start)

    def ancestors(self) -> Tensor:
        """(B, M, M) True at [b, i, j] where node j lies on the way to node i, or is node i."""
        slots = self.by_source
        path, depth = slots.unpack(self.node[self.row]), slots.unpack(self.depth)
        node = slots.unpack(torch.arange(len(self), device=depth.device))
        passed = path.gather(2, depth[:, None].expand(-1, depth.shape[1], -1)) == node[:, None]
        earlier = (depth[:, None] < depth[..., None]) & slots.mask[:, None]
        return (passed & earlier) | torch.eye(depth.shape[1], dtype=torch.bool, device=depth.device)

    def spread(self, per_node: Tensor) -> Tensor:
        """(N, ...) to (R, T, ...), with zeros for padding."""
        return self.targets.unpack(per_node.index_select(0, self.targets.pack(self.node)))
