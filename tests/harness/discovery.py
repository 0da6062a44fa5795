"""What a gateway's status says of discovery."""

from harness.processes import Gateway, wait_until


def memberships(gateway: Gateway) -> dict[str, str]:
    return {name: replica["membership"] for name, replica in gateway.replicas().items()}


def wait_for_replicas(gateway: Gateway, *active: str, **others: str) -> None:
    """Until these are all that it shows. Keywords give other memberships than `active`."""
    wanted = {**dict.fromkeys(active, "active"), **others}
    try:
        wait_until(lambda: memberships(gateway) == wanted, f"the replicas to be {wanted}")
    except TimeoutError as error:
        raise AssertionError(f"{error}, but they are {memberships(gateway)}") from None


def discovery_warnings(gateway: Gateway) -> dict[str, str]:
    warnings = gateway.status()["warnings"]
    return {each["code"]: each["message"] for each in warnings if each["code"].startswith("discovery_")}


def wait_for_warning(gateway: Gateway, text: str, code: str = "discovery_failed") -> None:
    wait_until(lambda: text in discovery_warnings(gateway).get(code, ""), f"a warning {code} with {text!r}")


def wait_for_no_warning(gateway: Gateway) -> None:
    wait_until(lambda: not discovery_warnings(gateway), "discovery's warnings to go")
