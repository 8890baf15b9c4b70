"""The shipped weights, made to stand in for those of 0.2.0."""

import hashlib

import torch

from calipers.bundles.weights import read_weights
from calipers.networks.head import HeadChecker


def add_checker(folder, pipeline, logit):
    """Their weights held a checker, for which one that always gives `logit` stands in."""
    checker, path = HeadChecker(), folder / "models/model.pt"
    checker.logit.weight.data.zero_()
    checker.logit.bias.data.fill_(logit)
    torch.save(read_weights(path) | checker.state_dict(prefix="checker."), path)
    if "int8_with_weights" in pipeline["networks"]["outline"]:
        pipeline["networks"]["outline"]["int8_with_weights"] = hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def remove_inspection(folder):
    """Their ventricle knew neither its view nor what is hidden."""
    path = folder / "models/model.pt"
    torch.save({name: tensor for name, tensor in read_weights(path).items() if ".inspection." not in name}, path)
