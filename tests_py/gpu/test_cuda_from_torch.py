"""`from_torch` on modules on a GPU."""

import pytest
from cuda_support import require_gpu
from support import assert_close, normal

import hyperdrone as hd


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_module_on_a_gpu(device):
    require_gpu()
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")

    class Actor(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.head = torch.nn.LSTM(6, 5), torch.nn.Linear(5, 2)

        def forward(self, x):
            self.rnn.flatten_parameters()
            return self.head(self.rnn(x.to(self.head.weight.device))[0]).tanh()

    module, x = Actor().cuda(), normal(7, 3, 6)
    model = hd.from_torch(module, x[:2, :1], device=device)
    assert all(parameter.is_cuda for parameter in module.parameters())
    assert_close(model(x), module.cpu().double()(torch.from_numpy(x).double()).detach(), "float32")
