"""`twintide stack`: real servers on this machine."""

from typing import Annotated

import typer

from twintide.cli.output import Format, FormatOption, show

app = typer.Typer(help="Run real Kafka, HBase, HDFS and YARN on this machine.", no_args_is_help=True)

Names = Annotated[list[str] | None, typer.Argument(metavar="[SERVICE]...", help="By default, every service.")]


@app.command()
def up(names: Names = None) -> None:
    """Start the services that aren't running, and wait until they answer."""
    from twintide.infra import stack

    services = stack.select(names or ())
    typer.echo(f"Starting {', '.join(service.name for service in services)}...", err=True)
    stack.up(services)
    for service in services:
        typer.echo(f"{service.name} is up at {service.url}", err=True)


@app.command()
def down(
    names: Names = None,
    wipe: Annotated[bool, typer.Option("--wipe", help="Also delete the services' data, for every project.")] = False,
) -> None:
    """Stop the services. Their data stays, unless it is wiped."""
    from twintide.infra import stack

    services = stack.select(names or ())
    stack.down(services, wipe=wipe)
    for service in services:
        typer.echo(f"{service.name} is down, and its data is {'deleted' if wipe else 'kept'}", err=True)


@app.command()
def status(format: FormatOption = Format.table) -> None:
    """Show which services are running, with their addresses and logs."""
    from twintide.infra import stack

    document, rows = {}, []
    for service in stack.select():
        found = stack.status(service)
        fields = {"running": found.running, "url": found.url, "pids": found.pids, "log": str(found.log)}
        document[service.name] = fields
        rows.append({"service": service.name, **fields, "pids": " ".join(map(str, found.pids.values()))})
    show(format, document, rows)
