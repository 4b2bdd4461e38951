import click

from tracer_cli.completion import PATH
from tracer_cli.terminal import examples


@click.command("control", epilog=examples("tracer control runs.db pause"))
@click.argument("results", type=PATH)
@click.argument("order", type=click.Choice(["pause", "resume", "skip", "abort"], case_sensitive=False))
def command(results: str, order: str) -> None:
    """Steer a running campaign. `skip` goes on to its next experiment."""
    from injector.campaign.control import Order, give_order

    give_order(results, Order(order))
