"""The Transformer in NumPy and float64, a sentence and a head at a time, from the paper."""

import numpy as np


def read_weights(model):
    """Returns the model's weights as nested dicts, and a list of (variable, its array in them)."""
    found = []

    def take(*variables):
        arrays = [variable.numpy().astype("float64") for variable in variables]
        found.extend(zip(variables, arrays, strict=True))
        return arrays

    def attention(layer, residual):
        maps = (layer.query_dense, layer.key_dense, layer.value_dense, layer.output_dense)
        return {"maps": [take(*m.weights) for m in maps], "norm": take(*residual.norm.weights)}

    def block(layer):
        feed = layer.feed_forward
        parts = {
            "self": attention(layer.self_attention, layer.self_residual),
            "feed": {
                "maps": [take(*feed.inner_dense.weights), take(*feed.output_dense.weights)],
                "norm": take(*layer.feed_residual.norm.weights),
            },
        }
        if hasattr(layer, "cross_attention"):
            parts["cross"] = attention(layer.cross_attention, layer.cross_residual)
        return parts

    config = model.get_config()
    weights = {"config": config, "table": take(model.get_layer("embedding").embeddings)[0]}
    for stack in ("encoder", "decoder"):
        count = config[f"num_{stack}_layers"]
        weights[stack] = [block(model.get_layer(f"{stack}_{i}").layer) for i in range(count)]
        if config["normalize_first"]:
            weights[f"{stack}_norm"] = take(*model.get_layer(f"{stack}_norm").weights)
    return weights, found


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def normalize(x, gain, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def attend(x, memory, maps, heads, causal):
    inputs = (x, memory, memory)
    q, k, v = (np.split(a @ w + b, heads, 1) for a, (w, b) in zip(inputs, maps, strict=False))
    outputs = []
    for head in range(heads):
        scores = q[head] @ k[head].T / np.sqrt(q[head].shape[1])
        if causal:
            scores[np.triu_indices(len(x), 1)] = -np.inf
        outputs.append(np.exp(log_softmax(scores)) @ v[head])
    return np.hstack(outputs) @ maps[3][0] + maps[3][1]


def run_stack(weights, stack, ids, memory=None):
    config = weights["config"]
    width, heads, first = config["hidden_dim"], config["num_heads"], config["normalize_first"]
    x = weights["table"][ids] * np.sqrt(width)
    angles = np.arange(len(ids))[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    x[:, 0::2] += np.sin(angles)
    x[:, 1::2] += np.cos(angles)
    for block in weights[stack]:
        for name in ("self", "feed") if memory is None else ("self", "cross", "feed"):
            maps, norm = block[name]["maps"], block[name]["norm"]
            h = normalize(x, *norm) if first else x
            if name == "feed":
                x = x + np.maximum(h @ maps[0][0] + maps[0][1], 0) @ maps[1][0] + maps[1][1]
            elif name == "self":
                x = x + attend(h, h, maps, heads, causal=memory is not None)
            else:
                x = x + attend(h, memory, maps, heads, causal=False)
            x = x if first else normalize(x, *norm)
    return normalize(x, *weights[f"{stack}_norm"]) if first else x


def logits(weights, source, target):
    memory = run_stack(weights, "encoder", [*source, 3])
    return run_stack(weights, "decoder", [2, *target], memory) @ weights["table"].T


def loss(weights, id_pairs, smoothing):
    losses = []
    for source, target in id_pairs:
        for row, label in zip(
            log_softmax(logits(weights, source, target)), [*target, 3], strict=True
        ):
            losses.append(-(1 - smoothing) * row[label] - smoothing * row.mean())
    return np.mean(losses)
