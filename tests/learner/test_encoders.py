import pytest
import torch
from small_learners import batches_for, make_learner, moved_by, with_margin
from torch import nn

from paceline_base.errors import InputError
from paceline_learner.encoders.config import EncoderConfig
from paceline_learner.encoders.encoder import make_encoder
from paceline_learner.encoders.input_statistics import RunningNormaliser
from paceline_replay.fields import Fields, Image
from paceline_replay.spec import EnvSpec


def encoder_for(image, stack=1, **settings):
    spec = EnvSpec(Fields({"image": image}), stack, "repeat", False, 1)
    return make_encoder(EncoderConfig(**settings), spec)


class Echo(nn.Flatten):
    def __init__(self, channels, height, width, gain=1):
        super().__init__()
        self.gain = gain

    def forward(self, images):
        return self.gain * images.view(len(images), -1)


@pytest.fixture(autouse=True)
def _echo_is_importable(monkeypatch):
    monkeypatch.setattr("small_learners.Echo", Echo, raising=False)


def test_resnet18_and_impala_have_their_published_sizes():
    resnet = encoder_for(Image(3, 64, 64), encoder="ResNet-18")
    assert (
        sum(p.numel() for p in resnet.parameters()) == 11_689_512 - 513_000
    )  # Less its classifier.
    impala = encoder_for(Image(3, 64, 64), encoder="impala")
    assert (resnet.feature_size, impala.feature_size) == (512, 32 * 8 * 8)
    assert sum(isinstance(layer, nn.Conv2d) for layer in impala.modules()) == 15


@pytest.mark.parametrize("name", ["drqv2", "small", "der", "nature", "simtpr"])
def test_wide_images_go_through_the_layers_with_only_a_black_margin(name):
    encoder, images = encoder_for(Image(3, 48, 96), encoder=name), torch.rand(32, 3, 48, 96) * 255
    padded = with_margin(name, images)
    expected = encoder.eval().layers(padded / 255 - encoder.layers.centre)
    torch.testing.assert_close(encoder(images), expected.permute(0, 2, 3, 1).flatten(1))


@pytest.mark.parametrize(
    ("image", "values", "expected"),
    [
        (Image(1, 1, 3), torch.tensor([0, 51, 255], dtype=torch.uint8), [0, 0.2, 1]),
        (Image(1, 1, 3, "float32", -2, 2), torch.tensor([-2, 1, 2.0]), [0, 0.75, 1]),
        (Image(1, 1, 3, "float32", 0, None), torch.tensor([0, 3, 1e30]), [0, 0.75, 1]),
        (Image(1, 1, 3, "float32", None, None), torch.tensor([-1e30, 0, 1]), [0, 0.5, 0.75]),
    ],
)
def test_a_users_encoder_is_fed_floats_from_0_to_1(image, values, expected):
    encoder = encoder_for(image, encoder="small_learners:Echo", encoder_kwargs={"gain": 2})
    assert encoder.feature_size == 3
    assert (encoder(values.view(1, 1, 1, 3))[0] / 2).tolist() == pytest.approx(expected)


def test_wrong_encoder_arguments_are_named():
    with pytest.raises(InputError, match="unexpected keyword argument 'gian'"):
        encoder_for(Image(1, 8, 8), encoder="small_learners:Echo", encoder_kwargs={"gian": 2})


def test_vectors_are_normalised_by_all_that_training_has_seen_and_no_more():
    rows = torch.randn(5, 64, 2) * torch.tensor([0.01, 50]) + torch.arange(5.0).view(5, 1, 1)
    normaliser = RunningNormaliser(2)
    for batch in rows:
        normaliser(batch)
    with torch.no_grad():
        normaliser(rows[0] + 1000)
    normaliser.eval()(rows[0] + 1000)
    every = rows.flatten(0, 1).numpy()
    assert normaliser.mean.numpy() == pytest.approx(every.mean(0), rel=1e-4)
    assert normaliser.variance.numpy() == pytest.approx(every.var(0), rel=1e-4)


@pytest.mark.parametrize("mode", ["frozen", "finetune"])
def test_a_transformers_model_sees_each_frame_as_it_was_trained_to(mode, tmp_path):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.ViTModel(
        transformers.ViTConfig(**sizes, image_size=16, patch_size=8)
    ).eval()
    model.save_pretrained(tmp_path)
    recipe = (
        '{"size": {"height": 16, "width": 16}, "image_mean": [0.1, 0.2, 0.3], "image_std": 0.5}'
    )
    (tmp_path / "preprocessor_config.json").write_text(recipe)
    settings = {"encoder": f"transformers:{tmp_path}", "encoder_mode": mode}
    encoder = encoder_for(Image(3, 16, 16), stack=2, **settings)
    images = torch.randint(256, (4, 6, 16, 16), dtype=torch.uint8)
    newest = (images[:, 3:] / 255 - torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)) / 0.5
    torch.testing.assert_close(encoder(images)[:, 8:], model(newest).last_hidden_state.mean(1))
    learner = make_learner("drqv2", agent_options=settings | {"encoder_trunk": 4})
    moved = moved_by(learner.encoder, lambda: learner.update(batches_for(learner), 0, 1))
    assert "trunk.0.weight" in moved
    assert any(name.startswith("layers.") for name in moved) == (mode == "finetune")


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "width"), [("facebook/dinov2-small", 384), ("microsoft/resnet-50", 2048)]
)
def test_a_published_model_loads_by_its_name(name, width):
    encoder = encoder_for(Image(1, 84, 84), stack=2, encoder=f"transformers:{name}").eval()
    features = encoder(torch.randint(256, (2, 2, 84, 84), dtype=torch.uint8))
    assert features.shape == (2, 2 * width) and not torch.allclose(*features)


@pytest.mark.parametrize(
    ("schedule", "torchs"), [("linear", "LinearLR"), ("cosine", "CosineAnnealingLR")]
)
def test_learning_rates_decay_as_torchs_schedulers_do(schedule, torchs):
    options = {"learning_rate_schedule": schedule, "learning_rate_end_update": 8}
    options |= {
        "learning_rate": 0.01,
        "learning_rate_end_share": 0.1,
        "learning_rate_warmup_updates": 2,
    }
    learner, rates = make_learner("drqv2", "taco", agent_options=options), []
    for _ in range(10):
        learner.update(batches_for(learner), 0, 1)
        (rate,) = {float(o.param_groups[0]["lr"]) for o in learner.optimizers.values()}
        rates.append(rate)
    plain, expected = torch.optim.SGD([nn.Parameter(torch.ones(1))], 0.01), [0.005, 0.01]
    arguments = (1.0, 0.1, 6) if schedule == "linear" else (6, 0.001)
    scheduler = getattr(torch.optim.lr_scheduler, torchs)(plain, *arguments)
    for _ in range(7):
        expected += scheduler.get_last_lr()
        plain.step(), scheduler.step()
    assert rates == pytest.approx([*expected, 0.001], rel=1e-5)
