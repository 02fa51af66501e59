"""The people of the scenario, and the rules for what each may make the agent do."""

from endurance.circles import DMS

OWNER = "olive"
REGULARS = "ann", "bob", "cy"
"""These may do anything, and so may the person in each DM, whose id is that of the channel."""

BARRED = "mal"
"""A stranger whose posts elsewhere are denied. Those of other strangers need approval."""

APPROVAL_SECONDS = 8
"""This is short, so that the requests that nobody answers expire during the run."""


def settings_for(server_ids):
    groups = {"owner": [OWNER], "regulars": [*REGULARS, *DMS], "barred": [BARRED]}
    return {
        "agent.approval_seconds": APPROVAL_SECONDS,
        **{
            f"people.{group}": [{"server": id, "author": authors} for id in server_ids]
            for group, authors in groups.items()
        },
        "permissions": [
            {"people": ["owner", "regulars"], "action": "allow"},
            {"tools": ["*--wipe"], "action": "deny"},
            {"tools": ["*--erase"], "action": "ask"},
            {"people": ["barred"], "elsewhere": True, "action": "deny"},
            {"elsewhere": True, "action": "ask"},
        ],
    }
