"""One run spread over the processes that `torchrun` starts."""
