"""Teaches mcpl-host the Slack server."""

from mcpl_host_slack.plugin import SlackPlugin

__all__ = ["SlackPlugin"]
