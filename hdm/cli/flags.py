"""The estimators' options, as flags of `hdm train`."""

import argparse
from typing import Any, TypeAlias

Flags: TypeAlias = dict[str, dict[str, Any]]


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more; got {text!r}")
    return int(text)


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(positive(part.strip()) for part in text.split(",") if text)


def _epochs(text: str) -> int | tuple[int, ...]:
    return _sizes(text) if "," in text else positive(text)


def _mirror(text: str) -> object:
    if text in ("auto", "off"):
        return text == "auto" and text
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise argparse.ArgumentTypeError(f"must be auto, off, or point numbers such as 1,0,2; got {text!r}")
    return [int(part) for part in text.split(",")]


_SWITCH = {"action": argparse.BooleanOptionalAction}
_EVERY: Flags = {
    "preset": {
        "choices": ["auto", "separated", "connected", "sparse", "ndf", "paper"],
        "help": "auto (the default) is our best; landmarks also take paper and ndf, and IODA paper",
    },
    "epochs": {"type": int, "help": "passes over the data"},
    "batch_size": {"type": int, "help": "samples in a step"},
    "learning_rate": {"type": float, "help": "the optimiser's highest rate"},
    "validation_fraction": {"type": float, "help": "share of the samples to hold out and score after each epoch"},
}
_TREES_AND_CASCADES: Flags = {
    "depth": {"type": int, "help": "levels of dividing nodes; 7 makes 127 of them"},
    "n_trees": {"type": int, "help": "trees in the forest"},
    "prune": {"type": float, "help": "the threshold stored for prediction: 0.5 (the default) takes one path, 0 all"},
    "tolerance": {"type": float, "help": "skip subtrees with a smaller share of a sample's result; 0 trains exactly"},
    "decoder_layer_sizes": {
        "type": _sizes,
        "metavar": "SIZES",
        "help": "for values and landmarks: leaves give a code of the first size, which a pre-trained decoder expands",
    },
}
_TREES_AND_IODA: Flags = {
    "schedule": {"choices": ["constant", "cosine", "one_cycle", "linear", "step"], "help": "how the rate falls"},
    "optimizer": {"choices": ["adam", "sgd"], "help": "adam, but for IODA's preset paper"},
    "momentum": {"type": float, "help": "for sgd"},
    "weight_decay": {"type": float, "help": "decoupled, as in AdamW"},
    "patience": {"type": int, "help": "stop after this many epochs without a better validation score"},
}
_TREES: Flags = {
    "leaves": {"choices": ["constant", "linear", "network"], "help": "what a leaf is"},
    "dropout": {"type": float, "help": "share of features that training sets to zero"},
    "density": {"type": float, "help": "share of non-zero entries in the fixed kernels of preset sparse"},
    "objective": {"choices": ["blend", "each"], "help": "take the loss of the leaves' blend, or of each leaf"},
    "leaf_update": {"choices": ["running", "full", "least_squares", "gradient"], "help": "how constant leaves learn"},
    "final_tolerance": {"type": float, "help": "raise the tolerance tenfold every 600 steps, up to this"},
    "balance": {"type": float, "help": "weight of a bonus for even use of the leaves"},
    "shift": {"type": int, "help": "move images by up to this many pixels"},
    "flip": {**_SWITCH, "help": "mirror half of the images"},
    "class_weight": {"choices": ["balanced"], "help": "give every class the same total weight"},
}
_IODA: Flags = {
    "hidden_layer_sizes": {"type": _sizes, "metavar": "SIZES", "help": "such as 1024,512,64"},
    "activation": {"choices": ["relu", "sigmoid", "tanh", "identity"], "help": "of the hidden layers"},
    "n_input_layers": {"type": int, "help": "layers pre-trained as encoders of the inputs"},
    "pretrain_link": {**_SWITCH, "help": "train the layers in between to link the two codes"},
    "n_output_layers": {"type": int, "help": "layers pre-trained as decoders of the outputs"},
    "joint": {**_SWITCH, "help": "train the autoencoders and the network at once"},
    "input_weight": {"type": float, "help": "of the input autoencoder's loss, in the joint form"},
    "output_weight": {"type": float, "help": "of the output autoencoder's loss"},
    "fade": {**_SWITCH, "help": "lower both weights to 0 over the training"},
    "tied": {**_SWITCH, "help": "a decoder is the transpose of its encoder"},
    "corruption": {"type": float, "help": "share of its inputs that an input autoencoder gets as 0"},
    "l1": {"type": float, "help": "penalty on the sizes of the autoencoders' weights"},
    "l2": {"type": float, "help": "penalty on their squares"},
    "pretrain_epochs": {
        "type": _epochs,
        "metavar": "N[,N]",
        "help": "of each phase before the last; or of the first input layer, and of the others",
    },
    "pretrain_learning_rate": {"type": float, "help": "of the autoencoders"},
}
_LANDMARK: Flags = {
    "stages": {"type": int, "help": "length of the cascade"},
    "starts": {"type": int, "help": "boxes drawn for each shape"},
    "jitter": {"type": float, "help": "move and scale boxes by up to this share of their side"},
    "rotation": {"type": float, "help": "turn boxes by up to this many degrees"},
    "mirror": {
        "type": _mirror,
        "metavar": "ORDER",
        "help": "the points in a mirror, as 1,0,2; or off; auto knows iBUG's 68",
    },
}

FLAGS = {
    "every model": _EVERY,
    "trees and cascades": _TREES_AND_CASCADES,
    "trees and IODA": _TREES_AND_IODA,
    "trees": _TREES,
    "landmarks": _LANDMARK,
    "IODA": _IODA,
}
