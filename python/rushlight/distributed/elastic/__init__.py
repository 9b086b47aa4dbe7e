"""What scripts that were written for torchrun import. Jobs do not restart or change their size."""
