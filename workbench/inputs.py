"""Prompts that are more than a string."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, Any]


@dataclass
class Image:
    """A Pillow image, to go in a list beside text: ``["What is this?", Image(picture)]``.

    >>> import PIL.Image
    >>> Image(PIL.Image.new("RGB", (8, 8), "red")).image.size
    (8, 8)
    """

    image: Any


@dataclass
class Chat:
    """A conversation. A message's content is a string, or a list of strings and images.

    If the last message is the assistant's, the model continues it.

    >>> chat = Chat([{"role": "system", "content": "Be brief."}])
    >>> chat.add_user_message("Is ice cold?")
    >>> [message["role"] for message in chat.messages]
    ['system', 'user']
    """

    messages: list[Message] = field(default_factory=list)

    def append(self, message: Message) -> None:
        self.messages.append(message)

    def extend(self, messages: Iterable[Message]) -> None:
        self.messages.extend(messages)

    def pop(self) -> Message:
        return self.messages.pop()

    def add_system_message(self, content: str | list[Any]) -> None:
        self.append({"role": "system", "content": content})

    def add_user_message(self, content: str | list[Any]) -> None:
        self.append({"role": "user", "content": content})

    def add_assistant_message(self, content: str | list[Any]) -> None:
        self.append({"role": "assistant", "content": content})
