"""Methods that are not RL. Each registers in the entry-point group `mtgym.methods`."""
