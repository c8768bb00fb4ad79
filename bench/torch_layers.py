"""Our layers as PyTorch's modules."""

from collections.abc import Sequence

import torch
from torch import nn

import hdm
from hdm.engine.layers import Shape


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def module_of(layer: hdm.Layer, shape: Shape) -> nn.Module:
    channels = shape[-1]
    match layer:
        case hdm.Conv():
            return nn.Conv2d(channels, layer.channels, layer.size, layer.stride, layer.padding)
        case hdm.DepthwiseConv():
            return nn.Conv2d(channels, channels, layer.size, layer.stride, layer.padding, groups=channels)
        case hdm.Dense() if shape[:2] == (1, 1):
            return nn.Sequential(nn.Flatten(), nn.Linear(channels, layer.units))
        case hdm.GroupNorm():
            return nn.GroupNorm(layer.groups, channels)
        case hdm.MaxPool():
            return nn.MaxPool2d(layer.size, layer.stride, layer.padding)
        case hdm.AveragePool(size=None):
            return nn.AdaptiveAvgPool2d(1)
        case hdm.AveragePool():
            return nn.AvgPool2d(layer.size, layer.stride, layer.padding)
        case hdm.ReLU():
            return nn.ReLU(inplace=True)
        case hdm.Residual():
            return Residual(*modules_of(layer.layers, shape))
    raise ValueError(f"{layer} on {shape} has no twin here")


def modules_of(layers: Sequence[hdm.Layer], shape: Shape) -> nn.Sequential:
    modules = nn.Sequential()
    for layer in layers:
        modules.append(module_of(layer, shape))
        shape = layer.output_shape(shape)
    return modules


def arrays_of(network: nn.Module, gradients: bool = False) -> list[torch.Tensor]:
    """Return views of a network's weights, or of their gradients, with the axes in our order."""
    arrays = []
    for module in network.modules():
        for parameter in module.parameters(recurse=False):
            array = parameter.grad if gradients else parameter.detach()
            if array.ndim == 4:
                array = array.permute(0, 2, 3, 1) if module.groups == 1 else array.permute(2, 3, 1, 0)
            arrays.append(array)
    return arrays
