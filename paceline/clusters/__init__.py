"""Cluster files for `ray up`, Kubernetes and Slurm."""
