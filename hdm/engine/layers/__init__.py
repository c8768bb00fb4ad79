"""Layers. Each file has one family: the layers that describe it, and the step that runs it on a back end."""

from hdm.engine.layers.activations import Pointwise, ReLU, Sigmoid, Tanh
from hdm.engine.layers.base import Layer, Shape
from hdm.engine.layers.constant import Constant
from hdm.engine.layers.conv import Conv, Dense, Linear
from hdm.engine.layers.depthwise import DepthwiseConv
from hdm.engine.layers.dropout import Dropout
from hdm.engine.layers.norm import GroupNorm
from hdm.engine.layers.pool import AveragePool, MaxPool
from hdm.engine.layers.residual import Input, Residual
from hdm.engine.layers.ternary import Pick, Ternary, TernaryConv

__all__ = [
    "AveragePool",
    "Constant",
    "Conv",
    "Dense",
    "DepthwiseConv",
    "Dropout",
    "GroupNorm",
    "Input",
    "Layer",
    "Linear",
    "MaxPool",
    "Pick",
    "Pointwise",
    "ReLU",
    "Residual",
    "Shape",
    "Sigmoid",
    "Tanh",
    "Ternary",
    "TernaryConv",
]
