"""The ``system_prompts`` table."""

from __future__ import annotations

from sqlalchemy.orm import Mapped

from .base import Base, since, stored


class SystemPrompt(Base):
    """A text that sessions share. Late builds also keep tool definitions here, so not every row is a prompt."""

    __tablename__ = "system_prompts"

    hash: Mapped[str] = stored(since(25), "Hex SHA-256 of the text.", primary_key=True, nullable=True)
    prompt: Mapped[str] = stored(since(25), "The text.")
