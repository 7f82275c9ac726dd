"""The ``hermes-orm`` command."""

import click

main = click.Group()
