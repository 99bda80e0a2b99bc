"""A transformers model that holds its dense weights, and takes its experts from the store."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.activations import ACT2FN

from sublet.experts import direct
from sublet.experts.shards import SCALE, Shards, damaged
from sublet.experts.store import Store


class Experts:
    """Computes every layer's experts, and records the routing."""

    def __init__(self, store: Store, activation: str, prefetch: bool) -> None:
        self.store, self.activation, self.prefetch = store, ACT2FN[activation], prefetch
        self.routes: list[list[list[int]]] = [[] for _ in store.shards.layers]  # by layer, token and slot
        self._scratch: dict[torch.Size, torch.Tensor] = {}

    def take_routes(self) -> list[list[list[int]]]:
        """By token, layer and slot, since this was last called."""
        routes, self.routes = self.routes, [[] for _ in self.routes]
        return [list(token) for token in zip(*routes, strict=True)]

    def run(self, layer: int, hidden: torch.Tensor, chosen: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        per_layer, (tokens, top_k) = self.store.shards.per_layer, chosen.shape
        self.routes[layer] += chosen.tolist()
        places = defaultdict(list)
        for place, expert in enumerate(chosen.flatten().tolist()):
            places[layer * per_layer + expert].append(place)
        following = (layer + 1) % len(self.routes)
        last = self.routes[following][-1] if self.prefetch and self.routes[following] else []

        # Summed in the router's order, so that the order in which experts arrive cannot change a rounding.
        outputs = hidden.new_empty(tokens * top_k, hidden.shape[1])
        for key, expert in self.store.fetch(list(places), [following * per_layer + each for each in last]):
            if tokens == 1:
                outputs[places[key][0]] = self._expert(expert, hidden)[0]
            else:
                rows = torch.tensor(places[key], device=hidden.device)
                outputs[rows] = self._expert(expert, hidden[rows // top_k])
        return (outputs.view(tokens, top_k, -1) * weights[..., None]).sum(1).to(hidden.dtype)

    def _expert(self, expert: direct.Tensors, hidden: torch.Tensor) -> torch.Tensor:
        if "gate_up_proj" in expert:
            gate, up = self._linear(expert, "gate_up_proj", hidden).chunk(2, -1)
        else:
            gate, up = self._linear(expert, "gate_proj", hidden), self._linear(expert, "up_proj", hidden)
        return self._linear(expert, "down_proj", self.activation(gate) * up)

    def _linear(self, expert: direct.Tensors, name: str, hidden: torch.Tensor) -> torch.Tensor:
        weight = expert[name]
        if weight.dtype != hidden.dtype:
            if weight.shape not in self._scratch:
                self._scratch[weight.shape] = hidden.new_empty(weight.shape)
            weight = direct.convert(expert, name, self.store.shards.block, self._scratch[weight.shape])
        return nn.functional.linear(hidden, weight)


class _Layer(nn.Module):
    """In the place of a layer's `experts`."""

    def __init__(self, experts: Experts, layer: int) -> None:
        super().__init__()
        self.experts, self.layer = experts, layer

    def forward(self, hidden: torch.Tensor, chosen: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return self.experts.run(self.layer, hidden, chosen, weights)


class _GraniteBlock(nn.Module):
    """Granite's router too: in the transformers that vLLM 0.19 brings, its block has no `experts` to replace."""

    def __init__(self, experts: _Layer, config: Any) -> None:
        super().__init__()
        self.experts, self.top_k = experts, config.num_experts_per_tok
        self.router = nn.Linear(config.hidden_size, config.num_local_experts, bias=False)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        flat = hidden.flatten(0, 1)
        logits, chosen = self.router(flat).float().topk(self.top_k)
        return self.experts(flat, chosen, logits.softmax(-1).type_as(flat)).view_as(hidden)


def load(store: Store, dtype: torch.dtype, prefetch: bool = False) -> tuple[Any, Experts]:
    """The text model alone. No memory is ever set aside for its experts."""
    config = AutoConfig.from_pretrained(store.shards.folder).get_text_config()
    _check_fit(store.shards, config)
    experts = Experts(store, config.hidden_act, prefetch)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=dtype)
        for place, number in enumerate(store.shards.layers):
            if config.model_type == "granitemoe":
                model.model.layers[number].block_sparse_moe = _GraniteBlock(_Layer(experts, place), config)
            else:
                model.model.layers[number].mlp.experts = _Layer(experts, place)
    # Its frequencies are computed, not stored.
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(store.device)
    _load_dense(model, store, dtype)
    return model.eval(), experts


def _check_fit(shards: Shards, config: Any) -> None:
    described = getattr(config, "num_experts", None) or config.num_local_experts
    if shards.per_layer != described:
        cause = f"it has {shards.per_layer} experts in a layer, and config.json describes {described}"
        raise damaged(shards.folder, cause)
    if shards.layers[-1] >= config.num_hidden_layers:
        raise damaged(shards.folder, f"it has experts in layer {shards.layers[-1]}, which config.json lacks")
    outer, inner = config.hidden_size, getattr(config, "moe_intermediate_size", None) or config.intermediate_size
    shapes = {"gate_up_proj": (2 * inner, outer), "down_proj": (outer, inner)}
    for parts in shards.experts:
        for name, extent in parts.items():
            if not name.endswith(SCALE) and extent.shape != (wanted := shapes.get(name, (inner, outer))):
                raise damaged(shards.folder, f"an expert's {name} is {extent.shape}, and config.json has {wanted}")


def _load_dense(model: Any, store: Store, dtype: torch.dtype) -> None:
    shards, state = store.shards, {}
    stored_as = {name.replace(".router.layer.", ".router."): name for name in shards.dense}
    for name, wanted in model.named_parameters():  # A tied weight comes once.
        stored = stored_as.get(name)
        if stored is None or shards.dense[stored].shape != tuple(wanted.shape):
            raise damaged(shards.folder, f"no shard has {name} in the shape that config.json describes")
        tensors = store.reader.load({n: shards.dense[n] for n in (stored, stored + SCALE) if n in shards.dense})
        weight = direct.convert(tensors, stored, shards.block, torch.empty(wanted.shape, dtype=dtype))
        state[name] = weight.to(store.device)
    model.load_state_dict(state, strict=False, assign=True)
    if model.config.tie_word_embeddings:
        model.lm_head.weight = model.model.embed_tokens.weight
