"""Whether Theorem 1.2 covers a network: its conditions (1.2), (1.5) and (1.6)."""

from nngpverify.model.layers import Network
from nngpverify.report.data import Section

_TITLE = "Hypotheses"


def obstacles(net: Network) -> list[str]:
    """What leaves no limit to test."""
    found = []
    for number, layer in enumerate(net.layers, start=1):
        for law, variance in (layer.weights, layer.weight_var), (layer.biases, layer.bias_var):
            if variance and not law.has_all_moments:
                found.append(f"{law} lacks {'some moments' if law.has_variance else 'a variance'}")
        if 1 < number <= net.depth and layer.bias_var and not layer.biases.is_gaussian:
            found.append(f"{layer.biases} biases keep hidden layer {number} from being Gaussian")
    return list(dict.fromkeys(found))


def hypotheses_section(net: Network, of_activations: bool = True) -> Section:
    """It has no verdict if they are met: that alone verifies nothing."""
    first, last = net.layers[0], net.layers[-1]
    outside, notes = obstacles(net), []
    if last.bias_var and not last.biases.is_gaussian:
        outside.append(
            f"the output has {last.biases} biases, so its limit has the covariance nngp(x) but is "
            "not Gaussian"
        )
    for s in dict.fromkeys(net.activations) if of_activations else ():
        if s.hypotheses.hanin is None:
            notes.append(f"Condition (1.2) on {s.name} is assumed: {s.hypotheses.reason}.")
        elif not s.hypotheses.hanin:
            outside.append(f"{s.name} fails (1.2), as {s.hypotheses.reason}")
    if net.depth and first.bias_var and not first.biases.is_gaussian:
        notes.append(
            f"The theorem asks for Gaussian biases. The first layer's {first.biases} ones act as "
            "weights on a constant feature, and change only K^2."
        )
    if not all(layer.is_gaussian for layer in net.layers):
        notes.append("Trevisan's rates need Gaussian parameters, and do not apply.")
    if outside:
        summary = f"Outside Hanin's theorem: {'; '.join(outside)}."
        return Section(_TITLE, summary, "inconclusive", None, notes, {"outside": outside})
    summary = " ".join(["Hanin's theorem covers these laws, which have all moments.", *notes])
    return Section(_TITLE, summary, data={"outside": []})
