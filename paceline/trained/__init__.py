"""Using a trained policy outside its run."""
