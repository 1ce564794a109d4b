"""Each rule of the stand-in GPU against a planted fault, since it must be able to fail."""

import subprocess
import sys

import pytest
import torch
from standin_gpu.session import standing_in, take_hazards

standin = pytest.mark.standin


def ones():
    return torch.ones(3, device="cuda")


def captured(work):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    try:
        with torch.cuda.graph(graph):
            return graph, work()
    finally:
        torch.cuda.set_stream(stream)


@standin
def test_a_tensor_stays_on_the_device_until_it_is_copied():
    layer = torch.nn.Linear(3, 1).to("cuda")
    layer((ones() * torch.tensor(2.0)).flip(0)).sum().backward()
    assert layer.weight.grad[:, 1:].device == torch.device("cuda", 0)
    assert layer.weight.grad.cpu().numpy().tolist() == [[2, 2, 2]]


@standin
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: ones() + torch.ones(3), "same device"),
        (lambda: torch.ones(3)[ones().long()], "same device"),
        (lambda: ones().numpy(), "to numpy"),
        (lambda: ones().normal_(generator=torch.Generator()), "for generator"),
        (lambda: ones().long() @ ones().long(), "not implemented"),
        (lambda: torch.ones(1, device="cuda:1"), "invalid device ordinal"),
        (lambda: torch.empty(2 * 10**8, device="cuda"), "out of memory"),
    ],
)
def test_what_cuda_refuses_is_refused(mistake, words, monkeypatch):
    monkeypatch.setenv("STANDIN_GPU_GB", "1.5")
    with pytest.raises((RuntimeError, TypeError), match=words):
        mistake()


@standin
@pytest.mark.parametrize(
    "mistake",
    [
        lambda values: values.sum().item(),
        lambda values: values.tolist(),
        lambda values: torch.tensor([1.0], device="cuda"),
        lambda values: values[[0, 1]],
        lambda values: values[values > 0],
        lambda values: torch.cuda.synchronize(),
    ],
)
def test_a_capture_cannot_wait_for_the_device(mistake):
    values = ones()
    with pytest.raises(RuntimeError, match="previous error during capture"):
        captured(lambda: mistake(values))


@standin
def test_only_a_capturable_optimiser_is_captured():
    optimizer = torch.optim.Adam([ones().requires_grad_()])
    with pytest.raises(RuntimeError, match="capturable is False"):
        captured(optimizer.step)


@standin
def test_a_replay_runs_the_recorded_kernels_and_no_python():
    values, factor = ones(), [2.0]
    graph, (result, noise) = captured(lambda: (values.mul_(factor[0]) + 1, torch.rand_like(values)))
    assert values.tolist() == [1] * 3 and result.isnan().all()
    factor[0] = 5.0
    graph.replay()
    first_noise = noise.tolist()
    graph.replay()
    assert result.tolist() == [5] * 3 and noise.tolist() != first_noise


@standin
def test_tf32_rounds_a_products_inputs_to_ten_bits():
    fine = torch.full((1, 1), 1 + 2**-12, device="cuda")
    assert (fine @ fine).item() > 1
    torch.backends.cuda.matmul.allow_tf32 = True
    assert (fine @ fine).item() == 1


def read_without_waiting():
    values = ones()
    with torch.cuda.stream(torch.cuda.Stream()):
        values.sum().item()


def write_without_waiting():
    values, side = ones(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        values.sum()
    values.zero_()
    side.synchronize()


def read_before_the_copy_arrives():
    ones().to("cpu", non_blocking=True).numpy()


def reuse_pinned_memory():
    pinned = torch.zeros(3).pin_memory()
    pinned.to("cuda", non_blocking=True)
    pinned.numpy()[:] = 1


def replay_on_freed_memory():
    inputs = [ones()]
    graph, _ = captured(lambda: inputs[0] + 1)
    inputs.clear()
    graph.replay()


def free_what_another_stream_reads():
    with torch.cuda.stream(side := torch.cuda.Stream()):
        values = ones()
    torch.cuda.current_stream().wait_stream(side)
    values.sum()


def keep_an_old_loss():
    weights = ones().requires_grad_()
    (kept := weights.sum()).backward()
    captured(lambda: weights.sum().backward())
    return kept


def spin():
    torch.cuda.current_stream().record_event().synchronize()


@standin
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (read_without_waiting, "reads what another may still write"),
        (write_without_waiting, "writes what another may still use"),
        (read_before_the_copy_arrives, "has not awaited"),
        (reuse_pinned_memory, "pinned memory changed"),
        (replay_on_freed_memory, "uses freed memory"),
        (free_what_another_stream_reads, "freed while another stream"),
        (keep_an_old_loss, "kept from another stream"),
        (spin, "spins on a core"),
    ],
)
def test_what_cuda_would_let_pass_is_a_hazard(mistake, words):
    mistake()
    torch.cuda.synchronize()
    (hazard,) = take_hazards()
    assert words in hazard and "test_standin_gpu.py" in hazard


def test_a_race_in_a_child_process_fails_the_test_and_torch_is_left_as_it_was(tmp_path):
    before = dict(vars(torch)), dict(vars(torch.Tensor)), torch.cuda.is_available
    program = "import torch; torch.ones(1, device='cuda').to('cpu', non_blocking=True).numpy()"
    with pytest.raises(AssertionError, match="has not awaited"), standing_in(tmp_path / "hazards"):
        subprocess.run([sys.executable, "-c", program], check=True)
    assert before[0].items() <= vars(torch).items()
    assert (dict(vars(torch.Tensor)), torch.cuda.is_available) == before[1:]
    assert not torch._C._len_torch_dispatch_stack()
