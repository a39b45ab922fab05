"""RL agents. Each registers in the entry-point group `mtgym.methods`."""
