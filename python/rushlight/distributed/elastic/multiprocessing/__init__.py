"""The processes of a job, as scripts that were written for torchrun know them."""
