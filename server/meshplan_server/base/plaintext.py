"""The one switch that lets a token be sent without TLS, on any connection."""

FLAG, VARIABLE = "--allow-plaintext-token", "MESHPLAN_ALLOW_PLAINTEXT_TOKEN"


def refusal(credential: str, receiver: str, how_to_use_tls: str) -> str:
    return (
        f"{credential} was not sent to {receiver}, since without TLS anyone on the way could"
        f" read it. To use TLS, {how_to_use_tls}. If something else encrypts the connection,"
        f" give {FLAG} or set {VARIABLE}=true."
    )
