"""What `paceline monitor` follows: the runs in some folders, with their labels."""
