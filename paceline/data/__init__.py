"""`paceline data`: makes datasets and describes them. Each function answers as `data_info` does."""
