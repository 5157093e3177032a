"""Float weights with their class names, as safetensors."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from satbrief.errors import SatbriefError
from satbrief.files import write_atomically
from satbrief.lab.network import Network


def save_weights(path: Path, network: Network, classes: tuple[str, ...]) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    write_atomically(path, save(tensors, {"classes": json.dumps(classes)}))


def load_weights(path: Path) -> tuple[Network, tuple[str, ...]]:
    try:
        with safe_open(path, "pt") as file:
            classes = tuple(json.loads((file.metadata() or {})["classes"]))
        network = Network(len(classes))
        network.load_state_dict(load_file(path))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise SatbriefError(f"{path} is not a checkpoint from `satbrief model train`: {error}") from None
    return network, classes
