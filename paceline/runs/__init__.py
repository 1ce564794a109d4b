"""Starting, resuming and rescaling runs."""
