"""The text side of the runtimes that use a Transformers tokenizer."""

from __future__ import annotations

from typing import Any

from workbench.engine.tokenizers import id_list
from workbench.inputs import Message
from workbench.runtimes.base import Runtime


class HubText(Runtime):
    tokenizer: Any
    processor: Any  # what holds the chat template: the tokenizer, or the processor around it

    def encode(self, text: str, *, specials: bool = False, framed: bool = False) -> list[int]:
        tokens: list[int] = self.tokenizer.encode(
            text, add_special_tokens=framed, split_special_tokens=not specials, verbose=False
        )
        return tokens or id_list(self.tokenizer.bos_token_id if framed else None)

    def render(self, messages: list[Message]) -> str:
        if not self.has_template:
            return super().render(messages)
        if self.reads_images:  # their templates read lists of parts only
            messages = [
                message | {"content": [{"type": "text", "text": message["content"]}]}
                if isinstance(message["content"], str)
                else message
                for message in messages
            ]
        apply = self.processor.apply_chat_template
        return str(apply(messages, tokenize=False, add_generation_prompt=True))
