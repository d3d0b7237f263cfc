"""For --torch-kernels. Even PyPI's PyTorch has some kernels with PTX: those that it compiles as it runs."""

import torch
from scenarios import run
from torch.testing import assert_close

X = torch.linspace(0.5, 2, 300).reshape(20, 15)


def try_kernels_and_a_library_compute():
    x = X.cuda()
    assert_close((torch.special.entr(x) @ x.T).cpu(), torch.special.entr(X) @ X.T)
    assert not torch.backends.cudnn.enabled and not torch.backends.cuda.flash_sdp_enabled()


def try_kernel_reads_empty():
    torch.special.entr(torch.empty(300, device="cuda")).cpu()  # finds uninitialized-read


def try_kernel_goes_past_a_storage_that_has_shrunk():
    x = X.cuda()
    x.untyped_storage().resize_(x.nbytes - 4)
    torch.special.entr(x)  # finds out-of-bounds


run(globals())
