"""TraceVLA's traces, tokens and backbones."""

import cv2
import numpy as np
import pytest
import torch
from small_learners import batches_for, make_learner

from paceline_base.errors import InputError
from paceline_learner.agents.imitation.config import TraceVlaConfig
from paceline_learner.agents.imitation.traces.drawing import draw_tracks
from paceline_learner.agents.imitation.traces.tracer import Tracer, is_traced
from paceline_learner.agents.imitation.tracevla import ActionBins
from paceline_learner.device_batch import interleave
from paceline_replay.datasets.demonstrations import Demonstrations
from paceline_replay.fields import Image
from paceline_replay.spec import EnvSpec
from paceline_services.acting.player import Player

SIDE, STILL_STEPS = 64, 5
SETTINGS = {"trace_steps": 4, "search_every_steps": 7, "retry_steps": 2, "encoder": "small"}
CONFIG = TraceVlaConfig(**SETTINGS, width=16, heads=2, layers=1)


def texture(seed, side):
    coarse = np.random.default_rng(seed).integers(
        256, size=(side // 4, side // 4, 3), dtype=np.uint8
    )
    return cv2.resize(coarse, (side, side))


def film(steps=20):
    """A patterned square on a patterned wall. It rests, then moves 2 right and 1 down a step."""
    frames = np.repeat(texture(0, SIDE)[None] // 3, steps, axis=0)
    for step, frame in enumerate(frames):
        moved = max(step - STILL_STEPS, 0)
        frame[8 + moved : 32 + moved, 4 + 2 * moved : 28 + 2 * moved] = texture(1, 24)
    return frames.transpose(0, 3, 1, 2).copy()


def tracks_of(frames):
    return Tracer(CONFIG, Image(3, SIDE, SIDE)).of_episode(frames)


def test_traces_follow_what_truly_moves_on_the_published_timetable():
    tracks = tracks_of(film())
    # Searches at steps 3 and 5 find nothing. That at 7 does, and the next is at 14.
    assert is_traced(tracks).tolist() == [False] * 7 + [True] * 13
    is_extended = (tracks[1:, :, :-1] == tracks[:-1, :, 1:]).all((1, 2, 3))
    assert [step for step in range(8, 20) if not is_extended[step - 1]] == [14]
    errors = np.abs(np.diff(tracks[9:], axis=2) - [2, 1]).max(3)
    assert np.median(errors) < 0.1 and (errors < 0.5).mean() > 0.6


def test_a_trace_never_depends_on_a_later_frame():
    frames = film()
    for step in (6, 7, 10, 14):
        changed = np.concatenate([frames[: step + 1], frames[:step:-1] // 2])
        assert np.array_equal(tracks_of(changed)[: step + 1], tracks_of(frames)[: step + 1])


class Film:
    rows = slice(3, 23)
    observations = staticmethod(film)

    def actions(self):
        return np.zeros((20, 2))


def test_training_and_acting_are_shown_the_same_traces():
    from paceline_learner.agents.base import AgentContext
    from paceline_learner.agents.imitation.tracevla import TraceVla

    spec = EnvSpec.of_square_image(3, SIDE, 1, "repeat", False, 2)
    player, shown = Player(CONFIG, spec), []
    player.policy.encoder.field_tokens = lambda pairs, real=player.policy.encoder.field_tokens: (
        shown.append(pairs) or real(pairs)
    )
    for frames in (film()[::-1][:9], film()):  # An earlier episode must leave nothing behind.
        player.begin_episodes()
        for frame in frames:
            player.exploit(frame[None])
    policy = TraceVla.Policy(CONFIG, spec)
    agent = TraceVla(CONFIG, AgentContext(spec, torch.device("cpu"), policy))
    agent.use_data(Demonstrations([Film()], 24))
    frames = torch.tensor(film())
    taught = interleave([frames, policy.with_traces(frames, agent._tracks[Film.rows])])
    assert torch.equal(torch.cat(shown[9:]), taught)
    assert (taught[::2] != taught[1::2]).flatten(1).any(1).tolist() == [False] * 7 + [True] * 13
    assert np.array_equal(player.view(0), taught[-1])


def test_a_track_is_a_line_of_its_own_hue_with_an_arrow_at_its_end():
    tracks = np.float32([[[20, 50], [60, 50], [100, 50]], [[200, 200], [200, 150], [200, 100]]])
    frame = np.zeros((3, 256, 256), np.uint8)
    drawn = draw_tracks(frame, tracks)
    assert not frame.any()
    assert drawn[:, 50, 40].tolist() == [255, 0, 0] and drawn[:, 170, 200].tolist() == [0, 255, 255]
    assert drawn[0, 54, 94] and not drawn[0, 54, 26] and not drawn[0, 54, 104]


def test_action_bins_are_those_of_numpy():
    actions = np.random.default_rng(0).normal(0, 0.3, (500, 3)) * [1, 0.1, 0]
    (bins := ActionBins(3, 255)).fit(actions)
    tokens = bins.encode(torch.tensor(actions))
    for column in range(2):
        edges = np.linspace(*np.percentile(actions[:, column], [1, 99]), 256)
        expected = (np.digitize(actions[:, column], edges) - 1).clip(0, 254)
        assert tokens[:, column].tolist() == expected.tolist()
        assert np.allclose(
            bins.decode(tokens)[:, column], (edges[1:] + edges[:-1])[expected] / 2, atol=1e-6
        )
    assert not bins.decode(tokens)[:, 2].any()


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    import tokenizers
    import transformers

    folder = tmp_path_factory.mktemp("model")
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.Idefics3Config(
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
        text_config=sizes | {"model_type": "llama", "vocab_size": 8, "num_key_value_heads": 2},
        scale_factor=2,
        pad_token_id=0,
    )
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"_": 0, "?": 1, "trace": 2}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_").save_pretrained(
        folder
    )
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0.5], "image_std": [0.5]}')
    return f"transformers:{folder}"


@pytest.mark.parametrize("pretrained", [False, True])
@torch.no_grad()
def test_a_token_sees_both_images_and_earlier_tokens_but_no_padding(pretrained, request):
    backbone = request.getfixturevalue("tiny_model") if pretrained else "small"
    learner = make_learner("tracevla", agent_options={"backbone": backbone})
    policy, pairs = learner.agent.acting.eval(), batches_for(learner)["agent"].states[0][:4]

    def logits(pairs=pairs, tokens=(1, 2, 3), has_trace=(False, True)):
        earlier = torch.tensor(tokens).expand(len(has_trace), -1)
        return policy.logits(*policy.prompt(pairs, torch.tensor(has_trace)), earlier)[0]

    def changed(other):
        return ((other - logits()).abs().amax(1) > 1e-6).tolist()

    assert changed(logits(tokens=(1, 9, 3))) == [False, False, True, True]
    assert not any(changed(logits(pairs[:2], has_trace=[False])))
    assert all(changed(logits(has_trace=[True, True])))
    assert all(changed(logits(pairs[[2, 1, 2, 3]]))) and all(changed(logits(pairs[[0, 3, 2, 3]])))


def test_only_the_adapters_of_a_pretrained_backbone_are_trained_and_saved(tiny_model):
    options = {"backbone": tiny_model, "lora_rank": 2, "learning_rate": 1e-2}
    learner = make_learner("tracevla", agent_options=options)
    before = {name: p.clone() for name, p in learner.agent.acting.named_parameters()}
    for _ in range(2):
        learner.update(batches_for(learner), 0, 1)
    moved = {n for n, p in learner.agent.acting.named_parameters() if not p.equal(before[n])}
    of_model = {name for name in moved if name.startswith(("encoder.", "backbone."))}
    assert {name.split(".")[1] for name in of_model} == {"vision", "connector", "model"}
    assert all(".lora_" in name for name in of_model)
    assert learner.acting_weights().keys() == moved | {"bins.low", "bins.high"}
    (other := make_learner("tracevla", agent_options=options, seed=1)).restore(learner.state())
    pairs = zip(other.agent.parameters(), learner.agent.parameters(), strict=True)
    assert all(torch.equal(*pair) for pair in pairs)
    with pytest.raises(InputError, match="multiple of 16"):
        make_learner("tracevla", agent_options=options | {"backbone_pixels": 40})
