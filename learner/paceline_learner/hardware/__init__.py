"""What makes updates fast on a GPU or a CPU. None of it changes the algorithm."""
