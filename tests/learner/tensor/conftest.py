import pytest
import torch

from streamcl.learner.tensor.layers import Step


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def noises(monkeypatch):
    """The noise that learning draws, in order, so that a reference can use the same."""
    drawn, noise = [], Step.noise

    def recorded(step, like):
        drawn.append(noise(step, like))
        return drawn[-1]

    monkeypatch.setattr(Step, "noise", recorded)
    return drawn
