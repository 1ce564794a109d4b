"""The Ray runner: one process for each role, under a supervisor.

`supervisor` is the driver's loop. Each folder imports only those after it in this list: `scaling`,
`supervising`, `starting`, `roles`, `transport`.
"""
