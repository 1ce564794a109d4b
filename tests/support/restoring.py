from paceline_base.packing import pack, unpack


def restored_from(saved, env):
    """Brings `env` to the stored state of `saved`, both from `make_env`. Returns what it shows."""
    env.reset()
    begun, _ = env.unwrapped.batch.restore(unpack(pack(saved.unwrapped.batch.state())))
    assert not len(begun)
    return env.unwrapped.batch.observations[0].copy()
