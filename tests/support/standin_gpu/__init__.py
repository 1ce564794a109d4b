"""A stand-in for one CUDA device, for a machine that has only a CPU.

It computes real values on the CPU, and raises what CUDA would raise. Nothing really runs late, so
it keeps a vector clock for each stream to find the mistakes that CUDA would let pass in silence.
Those are its hazards. It has no compiler and no NCCL, and it says nothing of speed.

| Module | Holds |
|---|---|
| `state` | the device's size, its hazards, and what each thread is doing |
| `streams` | streams, events, and what the host knows to have ended |
| `memory` | which storage is on the device, and the races over it |
| `arithmetic` | TF32's rounding, and the device's own random numbers |
| `rules` | which operations CUDA refuses, and which make the host wait |
| `dispatch` | the dispatch mode through which every operation passes |
| `graphs` | capture and replay |
| `transfers` | tensors that are made on the device, or moved to and from it |
| `patches` | all that is replaced in torch |
"""
