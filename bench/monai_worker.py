"""MONAI's sliding windows on PyTorch, from file to file: monai_worker.py NETWORK SCAN MASK THREADS.
Prints the seconds, which leave out the imports and the building of the network."""

import sys
import time

import nibabel
import numpy as np
import torch
import zoo
from monai.inferers import sliding_window_inference


def gaussian(patch: torch.Size) -> torch.Tensor:
    """nnU-Net's weights. MONAI's own are raised to at least 1e-3, which changes a mask's edges."""
    z, y, x = (torch.exp(-32 * ((torch.arange(n) - (n - 1) / 2) / n) ** 2) for n in patch)
    return z[:, None, None] * y[:, None] * x


def main() -> None:
    name, source, target, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    net, example = zoo.build(name)
    patch = example.shape[2:]
    net = net.to(memory_format=torch.channels_last_3d)
    start = time.perf_counter()
    scan = nibabel.load(source)
    # nnU-Net's order of axes, as pleat takes by default.
    x = torch.from_numpy(np.ascontiguousarray(scan.get_fdata(dtype=np.float32).T))
    x = ((x - x.mean()) / x.std(correction=0))[None, None]
    with torch.inference_mode():
        logits = sliding_window_inference(x, patch, 1, net, 0.5, roi_weight_map=gaussian(patch))
    mask = logits[0].argmax(0).to(torch.uint8).numpy().T
    nibabel.save(nibabel.Nifti1Image(mask, scan.affine), target)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
