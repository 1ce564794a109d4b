"""Plain, eager updates: float NCHW pixels, grid-sample shifts and torch's default Adam.

They are the learner's baseline and its oracle, so they share no code with it and must stay untuned.
They draw random numbers in the learner's order, and take only whole windows.
"""
