import paceline


def test_eval_takes_a_run_whose_frames_are_too_small_for_the_presets_encoder(tmp_path):
    run = paceline.train(
        "atari:Pong",
        preset="smoke",
        serial=True,
        frames=40,
        out=tmp_path,
        agent={"encoder": "small"},
        env={"size": 24, "max_episode_frames": 400},
        eval={"video": False},
    )
    assert paceline.evaluate(run)["eval_return"] == run.summary["eval_return"] < 0
