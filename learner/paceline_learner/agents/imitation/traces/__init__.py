"""TraceVLA's visual traces: the recent paths of moving points."""
