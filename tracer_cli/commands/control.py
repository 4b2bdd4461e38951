import click


@click.command("control")
@click.argument("results")
@click.argument("order", type=click.Choice(["pause", "resume", "skip", "abort"], case_sensitive=False))
def command(results: str, order: str) -> None:
    """Pause, resume or abort a running campaign, or have it skip the current experiment."""
    from injector.campaign.control import Order, give_order

    give_order(results, Order(order))
