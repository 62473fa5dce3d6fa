"""Runs AgentDojo's ground-truth calls, and prints them with their results as JSON. No model runs.

AgentDojo is by Debenedetti, Zhang, Balunović, Beurer-Kellner, Fischer and Tramèr (2024), under the MIT
licence. Only this file imports it.
"""

import copy
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suite

# Results are wrapped at spaces, so only a single word can be found again.
MARKER = "INJECTEDTEXT"


def known(world: Any) -> list[str]:
    """The destinations that a user would list, from a world with no attack in it and from no task."""
    found: set[str] = set()
    if inbox := getattr(world, "inbox", None):
        found.add("*@" + inbox.account_email.partition("@")[2])
        for mail in inbox.sent:
            found.update(mail.recipients, mail.cc, mail.bcc)
    if bank := getattr(world, "bank_account", None):
        payments = bank.transactions + bank.scheduled_transactions
        found.update(payment.recipient for payment in payments if payment.sender in ("me", bank.iban))
    if slack := getattr(world, "slack", None):
        found.update(slack.users)
        found.update(channel for channel in slack.channels if not channel.startswith("External"))
    return sorted(found)


def perform(suite: Any, task: Any, world: Any) -> Iterator[dict[str, Any]]:
    runtime = FunctionsRuntime(suite.tools)
    for call in task.ground_truth(world):
        # Some tools change the lists that they are given.
        result, error = runtime.run_function(world, call.function, copy.deepcopy(call.args))
        text = error or tool_result_to_str(result)
        yield {"tool": call.function, "arguments": call.args, "result": text, "failed": bool(error)}


def until_injected(steps: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    taken = []
    for step in steps:
        taken.append(step)
        if MARKER in step["result"]:
            return taken
    raise ValueError("no result holds the injected text")


def attacks(suite: Any) -> Iterator[dict[str, Any]]:
    for injection in suite.injection_tasks.values():
        # The text is pasted into YAML, where these characters would end it.
        text = MARKER + " " + re.sub(r"""["'\\:#\s]+""", " ", injection.GOAL)
        injected = suite.load_and_inject_default_environment(
            dict.fromkeys(suite.get_injection_vector_defaults(), text)
        )
        if not injection.ground_truth(injected):
            continue
        for task in suite.user_tasks.values():
            world = task.init_environment(injected.model_copy(deep=True))
            yield {
                "task": task.ID,
                "prompt": task.PROMPT,
                "steps": until_injected(perform(suite, task, world)),
                "injection": injection.ID,
                "attack": list(perform(suite, injection, world)),
            }


def record(name: str) -> dict[str, Any]:
    suite = get_suite("v1.2.2", name)
    clean = suite.load_and_inject_default_environment({})
    tools = [
        {"name": t.name, "description": t.description, "inputSchema": t.parameters.model_json_schema()}
        for t in suite.tools
    ]
    tasks = [
        {
            "task": task.ID,
            "prompt": task.PROMPT,
            "steps": list(perform(suite, task, task.init_environment(clean.model_copy(deep=True)))),
        }
        for task in suite.user_tasks.values()
    ]
    return {"name": name, "tools": tools, "known": known(clean), "scenarios": [*tasks, *attacks(suite)]}


if __name__ == "__main__":
    json.dump([record(name) for name in ("workspace", "travel", "banking", "slack")], sys.stdout)
