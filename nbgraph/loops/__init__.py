"""What a kernel computes, said once for every back end: scalar functions, reductions, tensors and loop nests."""
