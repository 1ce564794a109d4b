"""`paceline bench`: each stage beside its fastest peer. See `docs/performance.md`."""
