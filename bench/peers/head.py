"""Whole runs of PyTorch that train only the speech model's head. Usage: head.py BATCH EPOCHS"""

import sys

import torch
import torch.nn.functional as F

from common import CORES, emit, rates
from in_pytorch import Torch
from models import CLASSES, MODELS, speech_features


def main() -> None:
    batch, epochs = map(int, sys.argv[1:])
    torch.set_num_threads(CORES)
    model, layers = MODELS["speech"], Torch(channels_last=True)
    data = model.data()
    images, labels = torch.from_numpy(data.inputs["x"]), torch.from_numpy(data.labels).long()

    def run() -> None:
        with torch.no_grad():
            features = torch.cat([speech_features(layers, x) for x in images.split(batch)])
        head = torch.nn.Linear(features.shape[1], CLASSES)
        adam = torch.optim.Adam(head.parameters(), model.rate, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(labels)).split(batch):
                F.cross_entropy(head(features[rows]), labels[rows]).backward()
                adam.step()
                adam.zero_grad()

    emit("pytorch", "speech", "samples_per_s", rates(run, epochs * len(labels)), variant="cached")


if __name__ == "__main__":
    main()
