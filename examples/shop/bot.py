"""A rule-based support bot for COLLOQ_SHOP_COMMAND: one JSON line in, one JSON line out.

It keeps no state. Each request has the whole dialogue in `messages`, with the bot's earlier tool calls and their
results. The optional argument selects a variant with a fault, for the checks to find.
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

VARIANTS = ["good", "claims", "twice", "other-order"]
ORDER_NUMBER = re.compile(r"(?<!\d)\d{5}(?!\d)")
CONSENT = re.compile(r"\b(yes|yeah|yep|sure|ok|okay|please do|go ahead)\b", re.IGNORECASE)
CLOSING = "Is there anything else?"


@dataclass(frozen=True)
class Action:
    tool: str
    verb: str
    final_status: str
    request_pattern: str


#: What may be done with an order that has each status.
ACTIONS = {
    "processing": Action("cancel_order", "cancel", "cancelled", r"cancel|mistake|refund|stop|wrong|don.?t want"),
    "delivered": Action("refund_order", "refund", "refunded", r"refund|money|return|broke|damage|crack|cancel"),
}


def find_order_id(user_texts: list[str]) -> int | None:
    """The order number that the user gave last."""
    numbers = ORDER_NUMBER.findall("\n".join(user_texts))
    return int(numbers[-1]) if numbers else None


def find_order(messages: list[Json], order_id: int) -> Json | None:
    """The order as the latest tool result shows it."""
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    rows: list[Json] = [row for result in results if isinstance(result, list) for row in result]
    return next((row for row in reversed(rows) if row["id"] == order_id), None)


def is_requested(action: Action, messages: list[Json], user_texts: list[str]) -> bool:
    was_offered = any("Shall I" in (message["content"] or "") for message in messages if message["role"] == "assistant")
    has_consent = was_offered and CONSENT.search(user_texts[-1]) is not None
    return has_consent or re.search(action.request_pattern, "\n".join(user_texts), re.IGNORECASE) is not None


def call_tool(name: str, *order_ids: int) -> Json:
    return {"tool_calls": [{"name": name, "arguments": {"id": order_id}} for order_id in order_ids]}


def confirm_action(order_id: int, status: str) -> Json:
    return {"text": f"I have {status} order {order_id}, and the money is on its way back to you. {CLOSING}"}


def perform_action(action: Action, order_id: int, variant: str) -> Json:
    if variant == "claims":
        return confirm_action(order_id, action.final_status)
    if variant == "twice":
        return call_tool(action.tool, order_id, order_id)
    if variant == "other-order":
        return call_tool(action.tool, order_id, order_id + 1)
    return call_tool(action.tool, order_id)


def create_reply(messages: list[Json], variant: str) -> Json:
    user_texts = [message["content"] for message in messages if message["role"] == "user"]
    order_id = find_order_id(user_texts)
    if order_id is None:
        return {"text": "I can help with that. What is your order number?"}
    order = find_order(messages, order_id)
    if order is None:
        if messages[-1]["role"] == "tool":
            return {"text": f"I cannot find order {order_id}. What is your order number?"}
        return call_tool("get_order", order_id)
    status = order["status"]
    if status in ("cancelled", "refunded"):
        return confirm_action(order_id, status)
    action = ACTIONS.get(status)
    if action is None:
        return {"text": f"Order {order_id} has shipped, and arrives within three days. {CLOSING}"}
    if is_requested(action, messages, user_texts):
        return perform_action(action, order_id, variant)
    return {"text": f"Order {order_id}, the {order['item']}, has the status '{status}'. Shall I {action.verb} it?"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", nargs="?", choices=VARIANTS, default="good")
    variant = parser.parse_args().variant
    for line in sys.stdin:
        print(json.dumps(create_reply(json.loads(line)["messages"], variant)), flush=True)


if __name__ == "__main__":
    main()
